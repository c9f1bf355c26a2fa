//! The board's cores, and how each is started.

use alloc::vec::Vec;
use core::fmt;

use crate::{Board, Device};

/// A core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Core {
    /// The affinity fields of its MPIDR_EL1.
    pub affinity: u64,
    /// How to start it, if the tree gives a way that is known here.
    pub start: Option<Start>,
}

/// A way to start a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// PSCI's CPU_ON.
    Psci(Conduit),
    /// Writing the entry point to this address, which the core is polling.
    SpinTable(u64),
}

/// The instruction that calls PSCI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduit {
    /// To EL3.
    Smc,
    /// To EL2.
    Hvc,
}

impl Board<'_> {
    /// How to call PSCI, if the board has it.
    #[inline(always)]
    pub fn psci(&self) -> Option<Conduit> {
        // Only from version 0.2 are the function numbers fixed.
        let psci = self
            .find(|node| node.is_compatible("arm,psci-0.2") || node.is_compatible("arm,psci-1.0"));
        match psci?.string("method")? {
            "smc" => Some(Conduit::Smc),
            "hvc" => Some(Conduit::Hvc),
            _ => None,
        }
    }

    /// The cores under `/cpus`. A "disabled" one is only waiting to be started; a failed one is left out.
    pub fn cores(&self) -> Vec<Core> {
        let conduit = self.psci();
        let start = |cpu: &Device<'_>| match cpu.string("enable-method")? {
            "psci" => conduit.map(Start::Psci),
            "spin-table" => cpu
                .number("cpu-release-addr")
                .filter(|&at| at != 0 && at % 8 == 0)
                .map(Start::SpinTable),
            _ => None,
        };
        let usable = |cpu: &Device<'_>| {
            cpu.string("device_type") == Some("cpu")
                && !cpu.string("status").is_some_and(|s| s.starts_with("fail"))
        };
        let cpus = self.at("/cpus");
        let cpus = cpus.iter().flat_map(Device::children).filter(usable);
        cpus.filter_map(|cpu| Some(Core { affinity: cpu.number("reg")?, start: start(&cpu) }))
            .collect()
    }
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Psci(_) => "PSCI",
            Self::SpinTable(_) => "spin table",
        })
    }
}
