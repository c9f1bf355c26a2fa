//! The names of tests: `STAGE.NAME`, and then `.DEVICE` on a chip with several devices in one role.

use crate::glob::{self, is_name_byte};

/// The built-in stages, in the order that they run.
pub const STAGES: [&str; 10] =
    ["power", "clock", "cpu", "pmu", "ddr", "npu", "matmul", "op", "model", "ext"];

/// The most devices that are tested, in all roles together.
pub const MAX_DEVICES: usize = 64;

/// A role in which each device is tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceRole {
    /// A power controller.
    Power,
    /// A clock controller.
    Clocks,
    /// A DDR controller.
    Ddr,
    /// An accelerator.
    Accelerator,
    /// A device without a driver, which a test finds by its `compatible` string.
    Other,
}

impl DeviceRole {
    /// All of them.
    pub const ALL: [Self; 5] =
        [Self::Power, Self::Clocks, Self::Ddr, Self::Accelerator, Self::Other];

    /// What comes before a device's number in the name of a test, as in `ddr.train.ddr1`.
    pub const fn label(self) -> &'static str {
        ["power", "clock", "ddr", "npu", "dev"][self as usize]
    }
}

/// The stage that a test's name puts it in.
pub fn stage_of(test: &str) -> &str {
    test.split_once('.').map_or(test, |(stage, _)| stage)
}

/// A test's name without its device: `ddr.train` for `ddr.train.ddr1`.
pub fn without_device(test: &str) -> &str {
    let mut stem = test.as_bytes();
    while let [rest @ .., b'0'..=b'9'] = stem {
        stem = rest;
    }
    let before = |role: &DeviceRole| stem.strip_suffix(role.label().as_bytes())?.strip_suffix(b".");
    let name = DeviceRole::ALL.iter().find_map(before);
    let name = name.filter(|name| stem.len() < test.len() && name.contains(&b'.'));
    name.and_then(|name| test.get(..name.len())).unwrap_or(test)
}

/// Whether a glob chooses a test: by its whole name, or by its name without the device.
pub fn selects(glob: &str, test: &str) -> bool {
    glob::matches(glob, test) || glob::matches(glob, without_device(test))
}

/// Whether every TAP reader takes `name` whole, as the name of a test or of a metric.
pub const fn is_name(name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let [byte, others @ ..] = rest
        && is_name_byte(*byte)
    {
        rest = others;
    }
    rest.is_empty() && !name.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_role_and_a_number_after_a_whole_name_are_a_device() {
        assert_eq!(without_device("ddr.train.ddr1"), "ddr.train");
        assert_eq!(without_device("ext.a.b.npu12"), "ext.a.b");
        for name in ["ext.ddr1", "ext.a.ddr", "ext.a.lpddr4", "ext.a.1", "op.conv3x3", "", "é1"] {
            assert_eq!(without_device(name), name);
        }
    }

    #[test]
    fn what_selects_a_test_selects_it_on_every_device() {
        for glob in ["ddr.train", "*.train", "ddr.trai?", "ddr.*", "*.ddr1", "ddr.train.ddr1"] {
            assert!(selects(glob, "ddr.train.ddr1"), "{glob}");
        }
        for glob in ["ddr.train.ddr0", "*.ddr0", "ddr.train.ddr", "ddr"] {
            assert!(!selects(glob, "ddr.train.ddr1"), "{glob}");
        }
        assert!(!selects("ext.abort", "ext.abort.fault"));
    }
}
