//! Finds a byte lane's sampling window from a sweep of its delay line.

use core::fmt::{self, Write};
use core::ops::Range;

/// A lane may have this many bits that are wrong inside its window, and still train. Those are bad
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

fn union(wrong_bits: &[u8]) -> u8 {
    wrong_bits.iter().fold(0, |all, bits| all | bits)
}

/// The first of the longest runs of delays whose wrong bits together are `acceptable`.
fn longest(wrong_bits: &[u8], acceptable: impl Fn(u8) -> bool) -> Range<usize> {
    let from = |start: usize| {
        let unions = wrong_bits[start..].iter().scan(0, |all, bits| {
            *all |= bits;
            Some(*all)
        });
        start..start + unions.take_while(|&all| acceptable(all)).count()
    };
    (0..wrong_bits.len()).rev().map(from).max_by_key(Range::len).unwrap_or_default()
}

/// The delays at which the lane works, which may be none. `wrong_bits` has, for each delay, the bits
/// of the lane that were read wrong.
pub fn window(wrong_bits: &[u8]) -> Range<usize> {
    let nearly = longest(wrong_bits, |bits| bits.count_ones() <= TOLERATED_BITS);
    // A bit that fails only near an edge is skewed, and ends the window. One further in is a bad line.
    let edge = nearly.len() / 4;
    let bad_lines = union(&wrong_bits[nearly.start + edge..nearly.end - edge]);
    longest(wrong_bits, |bits| bits & !bad_lines == 0)
}

/// The delay to set for a window.
pub fn centre(window: &Range<usize>) -> Option<usize> {
    Some(window.start.midpoint(window.clone().next_back()?))
}

/// One row of a shmoo plot: `.` outside the window, `+` inside it, `O` at its centre, then its width.
pub fn plot(window: &Range<usize>, taps: usize) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mark = |tap| match window.contains(&tap) {
            true if centre(window) == Some(tap) => 'O',
            true => '+',
            false => '.',
        };
        (0..taps).try_for_each(|tap| f.write_char(mark(tap)))?;
        write!(f, " {:2}", window.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_run_wins_over_a_lucky_tap() {
        assert_eq!(window(&[0xff, 0, 0x7f, 0, 0, 0, 0x7f, 0, 0]), 3..6);
        assert_eq!(window(&[0, 0]), 0..2);
    }

    #[test]
    fn a_bad_line_or_a_shorted_pair_does_not_stop_training() {
        assert_eq!(window(&[0xff, 0x20, 0x20, 0xf0]), 1..3);
        assert_eq!(window(&[0xff, 0x21, 0x21, 0x23]), 1..3);
    }

    #[test]
    fn an_intermittent_line_is_tolerated_and_a_skewed_one_ends_the_window() {
        assert_eq!(window(&[0xff, 0, 4, 0, 0, 4, 0, 4, 0, 0xff]), 1..9);
        assert_eq!(window(&[0xff, 4, 4, 0, 0, 0, 0, 0, 1, 0xff]), 3..8);
    }

    #[test]
    fn a_lane_that_is_never_nearly_right_has_no_window() {
        assert!(window(&[0xff, 0x07, 0x07, 0xfe]).is_empty());
        assert!(window(&[]).is_empty());
    }

    #[test]
    fn a_plot_marks_the_window_and_its_centre() {
        assert_eq!(plot(&(2..6), 8).to_string(), "..+O++..  4");
        assert_eq!(plot(&(0..0), 3).to_string(), "...  0");
    }
}
