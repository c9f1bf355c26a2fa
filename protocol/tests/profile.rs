//! The format of samples, and the options that ask for them.

use firstlight_protocol::options::Setting;
use firstlight_protocol::profile::{self, BadProfile, Header, MAX_DEPTH, Source};
use proptest::collection::vec;
use proptest::prelude::*;

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn what_is_not_format_1_is_refused() {
    let error = |words: &[u32]| profile::read(&bytes(words), |_, _| {}).err();
    assert_eq!(error(&[1, 0, 1000, 0, 5, 2, 8, 12]), None);
    assert_eq!(error(&[2, 0, 1000, 0]), Some(BadProfile::Version(2)));
    for words in
        [&[1, 2, 1000, 0][..], &[1, 0, 1000], &[1, 0, 1000, 0, 5, 2, 8], &[1, 0, 9, 0, 5, !0]]
    {
        assert_eq!(error(words), Some(BadProfile::Malformed), "{words:?}");
    }
}

#[test]
fn periods_and_counts_have_limits() {
    for (key, value, is_good) in [
        ("sample", "1000", true),
        ("sample", "999", false),
        ("sample", "1000000001", false),
        ("stop_after", "5000000000", true),
        ("stop_after", "0", false),
        ("stop_after", "9223372036854775808", false),
    ] {
        let written = Setting::new(key, value).ok().map(|setting| setting.to_string());
        assert_eq!(written, is_good.then(|| format!("firstlight.{key}={value}")));
    }
}

proptest! {
    #[test]
    fn samples_are_read_as_they_were_written(
        period: u32, lost: u32, stacks in vec((any::<u32>(), vec(any::<u32>(), 2..=MAX_DEPTH)), 0..5)
    ) {
        let (header, mut written, mut found) = (Header { source: Source::Cycles, period, lost }, vec![], vec![]);
        let borrowed = stacks.iter().map(|(count, stack)| (*count, &stack[..]));
        profile::write(header, borrowed, |piece| written.extend(piece));
        let read = profile::read(&written, |count, stack| found.push((count, stack.to_vec())));
        prop_assert_eq!((read, found), (Ok(header), stacks));
    }

    #[test]
    fn any_words_give_stacks_of_a_possible_depth_or_an_error(words in vec(0..30_u32, 0..80)) {
        let all = bytes(&[&[1, 0], &words[..]].concat());
        let _ = profile::read(&all, |_, stack| assert!((2..=MAX_DEPTH).contains(&stack.len())));
    }
}
