//! The hardware that a test can be about.

use firstlight_protocol::DeviceRole;

#[cfg(doc)]
use crate::hal::{Clocks, DdrController, MatmulEngine, Power};

/// Hardware that a test can be about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// A device with a [`Power`] driver.
    Power,
    /// A device with a [`Clocks`] driver.
    Clocks,
    /// A device with a [`DdrController`] driver.
    DdrController,
    /// DRAM: a controller's, or a `/memory` node.
    Dram,
    /// A device with a [`MatmulEngine`] driver.
    MatmulEngine,
    /// A GICv2 or GICv3.
    Gic,
    /// A device with this `compatible` string.
    Compatible(&'static str),
}

impl Part {
    /// The role of the devices that it stands for, if that is the same on every board.
    pub(super) const fn role(self) -> Option<DeviceRole> {
        match self {
            Self::Power => Some(DeviceRole::Power),
            Self::Clocks => Some(DeviceRole::Clocks),
            Self::DdrController | Self::Dram => Some(DeviceRole::Ddr),
            Self::MatmulEngine => Some(DeviceRole::Accelerator),
            Self::Gic | Self::Compatible(_) => None,
        }
    }
}

/// The board lacks a part.
#[derive(Clone, Copy, thiserror::Error)]
pub(crate) struct Lack(pub Part);
firstlight_boot::debug_as_display!(Lack);

impl core::fmt::Display for Lack {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("the device tree has no ")?;
        f.write_str(match self.0 {
            Part::Power => "power controller with a driver",
            Part::Clocks => "clock controller with a driver",
            Part::DdrController => "DDR controller with a driver",
            Part::Dram => "memory",
            Part::MatmulEngine => "accelerator with a driver",
            Part::Gic => "GIC",
            Part::Compatible(compatible) => compatible,
        })
    }
}
