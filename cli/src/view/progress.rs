//! How far a test has come, from the words of its `progress` line.

#[derive(Debug, PartialEq)]
pub(super) struct Progress {
    /// The sweep or the pass that it is in, if it says.
    pub phase: String,
    pub percent: u64,
}

/// It understands `[PHASE: ]P %` at the start, and `N of M` at the start.
pub(super) fn parse(text: &str) -> Option<Progress> {
    if let Some((before, _)) = text.split_once(" %") {
        let (phase, percent) = before.rsplit_once(": ").unwrap_or(("", before));
        return Some(Progress {
            phase: phase.into(),
            percent: percent.parse::<u64>().ok()?.min(100),
        });
    }
    let (done, rest) = text.split_once(" of ")?;
    let (done, all) = (done.parse::<u64>().ok()?, rest.split(' ').next()?.parse().ok()?);
    Some(Progress {
        phase: String::new(),
        percent: done.saturating_mul(100).checked_div(all)?.min(100),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_firmwares_lines_give_their_share() {
        for (text, expected) in [
            ("pass 1: March: 37 %, 0 wrong reads", Some(("pass 1: March", 37))),
            ("5 %, 12 rounds, 0 failed", Some(("", 5))),
            ("100 of 200 inputs", Some(("", 50))),
            ("at layer 3 of input 0", None),
            ("1 of 0 inputs", None),
        ] {
            assert_eq!(
                parse(text),
                expected.map(|(phase, percent)| Progress { phase: phase.into(), percent })
            );
        }
    }

    proptest! {
        #[test]
        fn no_line_gives_more_than_all(text in "([0-9]{0,22}|: | %| of |.){0,8}") {
            prop_assert!(parse(&text).is_none_or(|it| it.percent <= 100));
        }
    }
}
