//! The record of a run's progress, from which the next boot carries on after a hang.
//!
//! It is one word of text, which is the same in RAM, in the log and in the `resume` option:
//! `VERSION-RUN-RESETS-TESTED-PRESENT-CORES-MARKS-CRC`, as in `1-5f0c21aa-0-0-0-1-p46h1-9d3e77b0`.

use alloc::vec::Vec;
use alloc::{format, string::String};
use core::fmt::{self, Write};

use crate::CRC;
use crate::log::Status;

const VERSION: &str = "1";
/// The most tests that a log may have.
const MAX_MARKS: usize = 100_000;

/// After this many resets, a run is not resumed again.
pub const MAX_RESETS: u8 = 32;
/// The value of the `resume` option that begins a run afresh, whatever is in RAM.
pub const AFRESH: &str = "none";
/// The log's comment that gives a record begins with this.
pub const COMMENT: &str = "checkpoint ";
/// The log's comment that names a test whose result is from an earlier boot begins with this.
pub const EARLIER: &str = "earlier ";

/// What has become of a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Mark {
    /// It passed.
    Pass = b'p',
    /// It failed.
    Fail = b'f',
    /// It did not run.
    Skip = b's',
    /// It began and did not end. A test has this mark while it runs.
    Hung = b'h',
}

impl Mark {
    /// The mark for a result.
    pub fn of<T>(status: &Status<T>) -> Self {
        match status {
            Status::Pass => Self::Pass,
            Status::Fail => Self::Fail,
            Status::Skip(_) => Self::Skip,
        }
    }

    /// Whether the test counts as failed.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Hung)
    }
}

/// How much of the board a run has tested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Covered {
    /// The distinct bytes whose cells were tested.
    pub tested_bytes: u64,
    /// The bytes that the board has.
    pub present_bytes: u64,
    /// The cores that have run a test.
    pub cores: u64,
}

impl Covered {
    /// What two boots of one run have covered together. They test the same memory and cores.
    pub fn with(self, other: Self) -> Self {
        let memory = if other.tested_bytes > self.tested_bytes { other } else { self };
        Self { cores: self.cores.max(other.cores), ..memory }
    }
}

/// A run's progress.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// A checksum of the build, the options and the plan, so that no other run takes this record.
    pub run: u32,
    /// How often the board has been reset during the run.
    pub resets: u8,
    /// What has been tested so far.
    pub covered: Covered,
    /// A mark for each test whose turn has come, in the plan's order.
    pub marks: Vec<Mark>,
}

impl Checkpoint {
    /// Marks the test at this place in the plan. Those before it that have no mark were skipped.
    pub fn set(&mut self, place: usize, mark: Mark) {
        if place < MAX_MARKS {
            self.marks.resize(self.marks.len().max(place + 1), Mark::Skip);
            self.marks[place] = mark;
        }
    }

    /// `None` unless `text` is a whole record of this version, with the right checksum.
    pub fn parse(text: &str) -> Option<Self> {
        let (body, crc) = text.rsplit_once('-')?;
        if crc != format!("{:08x}", CRC.checksum(body.as_bytes())) {
            return None;
        }
        let [VERSION, run, resets, tested, present, cores, mut letters] =
            Vec::from_iter(body.split('-'))[..]
        else {
            return None;
        };
        let mut marks = Vec::new();
        while let Some((letter, rest)) = letters.split_at_checked(1) {
            let all = [Mark::Pass, Mark::Fail, Mark::Skip, Mark::Hung];
            let mark = all.into_iter().find(|&mark| letter.as_bytes() == [mark as u8])?;
            let count;
            (count, letters) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let length = marks.len().checked_add(count.parse().ok()?);
            marks.resize(length.filter(|&length| length <= MAX_MARKS)?, mark);
        }
        let covered = Covered {
            tested_bytes: tested.parse().ok()?,
            present_bytes: present.parse().ok()?,
            cores: cores.parse().ok()?,
        };
        let (run, resets) = (u32::from_str_radix(run, 16).ok()?, resets.parse().ok()?);
        letters.is_empty().then_some(Self { run, resets, covered, marks })
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, resets, covered: Covered { tested_bytes, present_bytes, cores }, marks } =
            self;
        let mut body = String::new();
        write!(body, "{VERSION}-{run:08x}-{resets}-{tested_bytes}-{present_bytes}-{cores}-")?;
        for same in marks.chunk_by(Mark::eq) {
            write!(body, "{}{}", char::from(same[0] as u8), same.len())?;
        }
        write!(f, "{body}-{:08x}", CRC.checksum(body.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn checkpoints() -> impl Strategy<Value = Checkpoint> {
        let mark = prop::sample::select(&[Mark::Pass, Mark::Fail, Mark::Skip, Mark::Hung][..]);
        (any::<(u32, u8, [u64; 3])>(), prop::collection::vec(mark, 0..200)).prop_map(
            |((run, resets, [tested_bytes, present_bytes, cores]), marks)| {
                let covered = Covered { tested_bytes, present_bytes, cores };
                Checkpoint { run, resets, covered, marks }
            },
        )
    }

    fn with_crc(body: &str) -> String {
        format!("{body}-{:08x}", CRC.checksum(body.as_bytes()))
    }

    #[test]
    fn version_1_reads_as_it_is_documented() {
        let read = Checkpoint::parse(&with_crc("1-5f0c21aa-2-10-20-3-p2s1f1h1")).unwrap();
        let marks = vec![Mark::Pass, Mark::Pass, Mark::Skip, Mark::Fail, Mark::Hung];
        let covered = Covered { tested_bytes: 10, present_bytes: 20, cores: 3 };
        assert_eq!(read, Checkpoint { run: 0x5f0c_21aa, resets: 2, covered, marks });
        for body in ["2-0-0-0-0-0-p1", "1-0-0-0-0-0-p100001", "1-0-0-0-0-0-x1", "1-0-0-0-0-0-p1é"]
        {
            assert_eq!(Checkpoint::parse(&with_crc(body)), None, "{body}");
        }
    }

    proptest! {
        #[test]
        fn a_record_reads_back_unless_a_bit_has_flipped(
            checkpoint in checkpoints(), at: prop::sample::Index, bit in 0..7,
        ) {
            let mut text = checkpoint.to_string().into_bytes();
            prop_assert_eq!(Checkpoint::parse(str::from_utf8(&text).unwrap()), Some(checkpoint));
            *at.get_mut(&mut text) ^= 1_u8 << bit;
            prop_assert_eq!(Checkpoint::parse(str::from_utf8(&text).unwrap()), None);
        }
    }
}
