//! Stages, and their places in the run. All of this is worked out while an image is compiled, so a
//! mistake fails the build.

use crate::names::{STAGES, is_name};

/// The ranks from one built-in stage to the next. Those of a port lie in between.
const SPACING: u16 = 256;

/// A stage of a port's own, and where it runs. Stages with the same place run in order of name.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    name: &'static str,
    rank: u16,
}

/// Stops the build with these pieces as its message.
const fn refuse(pieces: &[&str]) -> ! {
    let (mut message, mut length, mut rest) = ([0; 512], 0, pieces);
    while let [piece, others @ ..] = rest
        && length + piece.len() <= message.len()
    {
        let room = message.split_at_mut(length).1.split_at_mut(piece.len()).0;
        room.copy_from_slice(piece.as_bytes());
        (length, rest) = (length + piece.len(), others);
    }
    match str::from_utf8(message.split_at(length).0) {
        Ok(message) => panic!("{}", message),
        Err(_) => unreachable!(),
    }
}

/// Whether `name` is `stage`, or starts with it and a dot.
const fn starts_with_stage(name: &str, stage: &str) -> bool {
    matches!(
        name.as_bytes().split_at_checked(stage.len()),
        Some((start, [] | [b'.', ..])) if start.eq_ignore_ascii_case(stage.as_bytes())
    )
}

const fn has_dot(name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let [byte, others @ ..] = rest
        && *byte != b'.'
    {
        rest = others;
    }
    !rest.is_empty()
}

impl Stage {
    /// A stage that is named in `[a-z0-9_]`. Unless it is given a place, it runs last.
    pub const fn new(name: &'static str) -> Self {
        if !is_name(name) || has_dot(name) {
            refuse(&["the stage name '", name, "' is not in [a-z0-9_]"]);
        } else if Self::built_in_rank(name).is_some() {
            refuse(&["there is a built-in stage named ", name, " already"]);
        }
        Self { name, rank: u16::MAX - SPACING }
    }

    /// Runs it straight after a built-in stage, such as `"ddr"`.
    pub const fn after(self, built_in: &str) -> Self {
        Self { rank: Self::place_of(built_in) + 1, ..self }
    }

    /// Runs it ahead of a built-in stage, and of nothing earlier.
    pub const fn before(self, built_in: &str) -> Self {
        Self { rank: Self::place_of(built_in) - SPACING / 2, ..self }
    }

    /// Runs it straight after another stage of your own.
    pub const fn after_own(self, other: Self) -> Self {
        Self { rank: other.rank + 1, ..self }
    }

    const fn place_of(built_in: &str) -> u16 {
        match Self::built_in_rank(built_in) {
            Some(rank) if is_name(built_in) && !has_dot(built_in) => rank,
            _ => refuse(&["'", built_in, "' is not a built-in stage"]),
        }
    }

    /// The rank of the built-in stage that a test's name starts with. Lower ranks run first.
    #[doc(hidden)]
    pub const fn built_in_rank(test: &str) -> Option<u16> {
        let (mut rank, mut rest) = (SPACING, STAGES.as_slice());
        while let [stage, later @ ..] = rest {
            if starts_with_stage(test, stage) {
                return Some(rank);
            }
            (rank, rest) = (rank + SPACING, later);
        }
        None
    }

    /// The rank of a test that is put in this stage.
    #[doc(hidden)]
    pub const fn rank_of(self, test: &str) -> u16 {
        if !starts_with_stage(test, self.name) {
            refuse(&[
                "the name of the test '",
                test,
                "' does not start with its stage, ",
                self.name,
            ]);
        }
        self.rank
    }

    /// Stops the build unless a test has a good name, and a stage.
    #[doc(hidden)]
    pub const fn check_test(test: &str, has_rank: bool) {
        if !is_name(test) || !has_dot(test) || matches!(test.as_bytes(), [.., b'.']) {
            refuse(&["the test name '", test, "' is not STAGE.NAME in [a-z0-9_.]"]);
        } else if !has_rank {
            refuse(&[
                "the test name '",
                test,
                "' starts with no built-in stage: for a stage of your own, call `in_stage`",
            ]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stage_runs_where_it_says() {
        let pcie = Stage::new("pcie").after("ddr");
        let ranks = [
            Stage::new("jtag").before("power").rank,
            Stage::built_in_rank("power.rails").unwrap(),
            Stage::built_in_rank("ddr.train").unwrap(),
            pcie.rank_of("pcie.link"),
            Stage::new("nvme").after_own(pcie).rank,
            Stage::new("ddr_late").before("npu").rank,
            Stage::built_in_rank("npu.dma").unwrap(),
            Stage::built_in_rank("ext.x").unwrap(),
            Stage::new("last").rank,
        ];
        assert!(ranks.is_sorted_by(|a, b| a < b), "{ranks:?}");
    }

    #[test]
    fn each_mistake_is_named() {
        let mistakes: [(fn(), &str); 9] = [
            (|| _ = Stage::new("PCIe"), "the stage name 'PCIe' is not in [a-z0-9_]"),
            (|| _ = Stage::new("a.b"), "the stage name 'a.b'"),
            (|| _ = Stage::new("ddr"), "a built-in stage named ddr already"),
            (|| _ = Stage::new("pcie").after("dram"), "'dram' is not a built-in stage"),
            (|| _ = Stage::new("pcie").before("ddr.train"), "'ddr.train' is not a built-in"),
            (
                || _ = Stage::new("pcie").rank_of("pcie2.link"),
                "does not start with its stage, pcie",
            ),
            (|| Stage::check_test("cpu.X", true), "'cpu.X' is not STAGE.NAME"),
            (|| Stage::check_test("cpu.", true), "'cpu.' is not STAGE.NAME"),
            (|| Stage::check_test("gpu.x", false), "'gpu.x' starts with no built-in stage"),
        ];
        for (mistake, expected) in mistakes {
            let message =
                std::panic::catch_unwind(mistake).unwrap_err().downcast::<String>().unwrap();
            assert!(message.contains(expected), "{message}");
        }
    }
}
