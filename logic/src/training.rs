//! Finds a byte lane's sampling window from a sweep of its delay line.

use core::ops::RangeInclusive;

/// A lane may have this many bits that are wrong at every delay, and still train. Those are bad
/// lines, which the data bus test is there to name.
const TOLERATED_BITS: u32 = 2;

/// Words that make every bit of every lane take both levels, beside neighbours at both levels.
pub const PATTERNS: [u64; 6] = [
    0,
    !0,
    0x5555_5555_5555_5555,
    0xaaaa_aaaa_aaaa_aaaa,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
];

/// The longest run of delays at which the lane does its best. `wrong_bits` has, for each delay, the
/// bits of the lane that were read wrong.
pub fn window(wrong_bits: &[u8]) -> Option<RangeInclusive<u32>> {
    let best = *wrong_bits.iter().min_by_key(|bits| bits.count_ones())?;
    let (mut longest, mut start) = (None::<RangeInclusive<u32>>, 0);
    for (tap, bits) in (0..).zip(wrong_bits) {
        if *bits != best {
            start = tap + 1;
        } else if longest.as_ref().is_none_or(|run| tap - start > run.end() - run.start()) {
            longest = Some(start..=tap);
        }
    }
    longest.filter(|_| best.count_ones() <= TOLERATED_BITS)
}

#[cfg(test)]
mod tests {
    use super::window;

    #[test]
    fn the_longest_clean_run_wins_over_a_lucky_tap() {
        assert_eq!(window(&[0xff, 0, 0x7f, 0, 0, 0, 0x10, 0, 0]), Some(3..=5));
        assert_eq!(window(&[0, 0]), Some(0..=1));
    }

    #[test]
    fn a_bad_line_or_a_shorted_pair_does_not_stop_training() {
        assert_eq!(window(&[0xff, 0x20, 0x20, 0xf0]), Some(1..=2));
        assert_eq!(window(&[0xff, 0x21, 0x21, 0x23]), Some(1..=2));
    }

    #[test]
    fn a_lane_that_is_never_nearly_right_has_no_window() {
        assert_eq!(window(&[0xff, 0x07, 0x07, 0xfe]), None);
        assert_eq!(window(&[]), None);
    }
}
