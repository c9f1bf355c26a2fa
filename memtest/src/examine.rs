//! Finds out in what way a cell that has read wrong is bad.

use core::fmt;
use core::ops::Range;

use super::{Memory, Pins, Reading, line};

/// A bad cell, and what is wrong with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadCell {
    address: u64,
    bit: u32,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Stuck(u64),
    Flaky,
    Leaks(u64),
    Coupled(u64),
    Unexplained,
}

/// Examines the cell of a reading that has one wrong bit. It overwrites the words `around` it, and
/// calls `pause` to let a cell leak.
pub fn examine<M: Memory>(
    memory: &mut M,
    bad: Reading,
    around: Range<u64>,
    mut pause: impl FnMut(&mut M),
) -> Option<BadCell> {
    const READS: usize = 32;
    let (address, bit) = (bad.address, bad.wrong_bits().trailing_zeros());
    let set = |memory: &mut M, level: u64| memory.write(address, level.wrapping_neg());
    let holds = |memory: &mut M, level: u64| memory.read(address) >> bit & 1 == level;
    let disturbs = |memory: &mut M, other: u64| {
        [0, 1].into_iter().any(|level| {
            set(memory, level);
            [0, !0, 0].into_iter().any(|word| {
                memory.write(other, word);
                !holds(memory, level)
            })
        })
    };
    let mut kind = || {
        for level in [0, 1] {
            set(memory, level);
            match (0..READS).filter(|_| holds(memory, level)).count() {
                0 => return Kind::Stuck(1 - level),
                READS => pause(memory),
                _ => return Kind::Flaky,
            }
            if !holds(memory, level) && !holds(memory, level) {
                return Kind::Leaks(1 - level);
            }
        }
        let mut others = around.clone().step_by(size_of::<u64>()).filter(|&other| other != address);
        // Three times, or a rare wrong read would blame whichever word was being tried.
        others
            .find(|&other| (0..3).all(|_| disturbs(memory, other)))
            .map_or(Kind::Unexplained, Kind::Coupled)
    };

    bad.wrong_bits().is_power_of_two().then(|| BadCell { address, bit, kind: kind() })
}

impl BadCell {
    /// The finding in words. A cell that cannot leave a level looks just like a stuck one.
    pub fn describe(self, pins: Option<Pins>) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let Self { address, bit, kind } = self;
            let on = line("DQ", "data", pins.map(|pins| pins.data), bit);
            write!(f, "the cell at {address:#x} on {on} ")?;
            match kind {
                Kind::Stuck(level) => {
                    write!(f, "is stuck at {level}, or cannot change to {}", 1 - level)
                }
                Kind::Flaky => f.write_str("reads wrong now and then"),
                Kind::Leaks(level) => write!(f, "does not retain its value: it decays to {level}"),
                Kind::Coupled(other) => write!(f, "is coupled to the word at {other:#x}"),
                Kind::Unexplained => {
                    f.write_str("works now: it is intermittent, or coupled to a distant word")
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::fake::{Cells, PINS};
    use super::*;

    const BIT: u64 = 1 << 20;

    fn finding(fault: impl Fn(&[u64; 8], &mut [u64; 8]), leak: u64) -> String {
        let bad = Reading { address: 40, wrote: 0, read: BIT };
        let cell = examine(&mut Cells([0; 8], fault), bad, 0..64, |cells| cells.0[5] &= !leak);
        let text = cell.unwrap().describe(PINS).to_string();
        text.strip_prefix("the cell at 0x28 on DQ20 ").unwrap().into()
    }

    #[test]
    fn each_class_of_fault_is_told_from_the_others() {
        assert_eq!(finding(|_, now| now[5] |= BIT, 0), "is stuck at 1, or cannot change to 0");
        assert_eq!(finding(|_, now| now[5] &= !BIT, 0), "is stuck at 0, or cannot change to 1");
        assert_eq!(finding(|_, _| (), BIT), "does not retain its value: it decays to 0");
        assert_eq!(
            finding(|was, now| now[5] ^= (was[2] ^ now[2]) & BIT, 0),
            "is coupled to the word at 0x10"
        );
        assert!(finding(|_, _| (), 0).starts_with("works now"));
    }
}
