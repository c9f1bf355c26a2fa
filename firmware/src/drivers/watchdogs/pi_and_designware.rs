//! The watchdogs of the Raspberry Pi and of DesignWare, which the first-silicon build has too.

use alloc::boxed::Box;
use core::time::Duration;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadWrite, WriteOnly};
use tock_registers::{register_bitfields, register_structs};

use super::supply::{self, Supply};
use crate::hal::{Powered, Result, Role, Watchdog};
use crate::{config, register_driver};

register_bitfields![u32,
    PiReset [PARTIAL_RESET OFFSET(4) NUMBITS(1) [], FULL_RESET OFFSET(5) NUMBITS(1) [], PASSWORD OFFSET(24) NUMBITS(8) [Valid = 0x5a]],
    PiCountdown [TICKS OFFSET(0) NUMBITS(20) [], PASSWORD OFFSET(24) NUMBITS(8) [Valid = 0x5a]],
    DesignWareControl [ENABLED 0, INTERRUPTS_FIRST 1],
];

register_structs! {
    Pi {
        (0x00 => _power),
        (0x1c => reset: ReadWrite<u32, PiReset::Register>),
        (0x20 => _reset_status),
        (0x24 => countdown: WriteOnly<u32, PiCountdown::Register>),
        (0x28 => @END),
    },
    DesignWareRegisters {
        (0x00 => control: ReadWrite<u32, DesignWareControl::Register>),
        /// Two exponents N of four bits, for a time of 2^(16 + N) cycles: the usual one, and the first.
        (0x04 => period: WriteOnly<u32>),
        (0x08 => _count),
        (0x0c => restart: WriteOnly<u32>),
        (0x10 => @END),
    }
}

const DESIGNWARE_RESTART: u32 = 0x76;

register_driver!(
    &["brcm,bcm2835-pm-wdt", "brcm,bcm2835-pm", "brcm,bcm2712-pm"],
    Role::Watchdog(pi)
);
register_driver!(&["snps,dw-wdt"], Role::Watchdog(designware));

/// Many chips have this block, and Altera's loaders leave it running. So it is asked even if its
/// clock controller is unknown, and left alone only behind a gate that is seen to be closed.
fn designware(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    if config::WATCHDOG_GATES && supply::of(device)? >= Supply::Gated {
        return Err(supply::GATED.into());
    }
    let hz = || {
        let is_from_crystal = |it: &str| it.starts_with("rockchip,rk35");
        let crystal = device.node.strings("compatible").any(is_from_crystal).then_some(24_000_000);
        device.board.clock_hz(device.node).or(crystal)
    };
    // SAFETY: the node is compatible with this layout.
    let registers = unsafe { device.registers(0)? };
    Ok(Box::new(DesignWare { registers, hz: if config::RESUMES { hz() } else { None } }))
}

struct DesignWare {
    registers: &'static DesignWareRegisters,
    /// The rate of its counter, if that is known.
    hz: Option<u64>,
}

fn pi(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    // SAFETY: the node is compatible with this layout.
    Ok(Box::new(unsafe { device.registers::<Pi>(0)? }))
}

impl Watchdog for &Pi {
    fn is_running(&self) -> bool {
        self.reset.is_set(PiReset::FULL_RESET)
    }

    fn feed(&self) {
        // The longest time, which is just under 16 seconds.
        self.countdown.write(PiCountdown::PASSWORD::Valid + PiCountdown::TICKS::SET);
    }

    fn start(&self, timeout: Duration) {
        if config::RESUMES {
            let ticks = timeout.as_secs().saturating_mul(1 << 16).min(0xf_ffff) as u32;
            self.countdown.write(PiCountdown::PASSWORD::Valid + PiCountdown::TICKS.val(ticks));
            let full = PiReset::FULL_RESET::SET + PiReset::PARTIAL_RESET::CLEAR;
            self.reset.modify(PiReset::PASSWORD::Valid + full);
        }
    }
}

impl Watchdog for DesignWare {
    fn is_running(&self) -> bool {
        self.registers.control.is_set(DesignWareControl::ENABLED)
    }

    fn feed(&self) {
        self.registers.restart.set(DESIGNWARE_RESTART);
    }

    fn start(&self, timeout: Duration) {
        if config::RESUMES {
            // At an unknown rate, only the longest time is sure not to reset a board that works.
            let cycles = self.hz.map_or(u64::MAX, |hz| hz.saturating_mul(timeout.as_secs()));
            let exponent = cycles.max(1).ilog2().clamp(16, 31) - 16;
            self.registers.period.set(exponent << 4 | exponent);
            self.feed();
            let resets_at_once = DesignWareControl::INTERRUPTS_FIRST::CLEAR;
            self.registers.control.modify(DesignWareControl::ENABLED::SET + resets_at_once);
        }
    }
}
