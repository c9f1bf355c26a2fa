//! Watchdogs with one bit that says whether they run, and one write that feeds them.

use alloc::boxed::Box;

use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::registers::{ReadOnly, WriteOnly};

use super::when_supplied;
use crate::hal::{Powered, Result, Role, Watchdog};
use crate::register_driver;

struct Layout {
    /// The offset of the control register in the first entry of `reg`.
    control: u64,
    enabled_bit: u32,
    /// That of the restart register.
    restart: u64,
    key: u32,
}

const ALLWINNER: Layout =
    Layout { control: 0x18, enabled_bit: 0, restart: 0x10, key: 0xa57 << 1 | 1 };
const AMLOGIC: Layout = Layout { control: 0, enabled_bit: 18, restart: 0xc, key: 0 };
const CADENCE: Layout = Layout { control: 0, enabled_bit: 0, restart: 8, key: 0x1999 };
const QUALCOMM: Layout = Layout { control: 8, enabled_bit: 0, restart: 4, key: 1 };

register_driver!(&["allwinner,sun6i-a31-wdt"], Role::Watchdog(|it| new(it, &ALLWINNER)));
register_driver!(
    &["amlogic,meson-gxbb-wdt", "amlogic,t7-wdt"],
    Role::Watchdog(|it| new(it, &AMLOGIC))
);
register_driver!(&["cdns,wdt-r1p2"], Role::Watchdog(|it| new(it, &CADENCE)));
register_driver!(&["qcom,kpss-wdt"], Role::Watchdog(|it| new(it, &QUALCOMM)));

struct Plain {
    control: &'static ReadOnly<u32>,
    restart: &'static WriteOnly<u32>,
    layout: &'static Layout,
}

fn new(device: &Powered<'_>, layout: &'static Layout) -> Result<Box<dyn Watchdog>> {
    when_supplied(device, || {
        // SAFETY: each layout is registered for the nodes that are compatible with it.
        unsafe {
            Ok(Plain {
                control: super::register(device.node, 0, layout.control)?,
                restart: super::register(device.node, 0, layout.restart)?,
                layout,
            })
        }
    })
}

impl Watchdog for Plain {
    fn is_running(&self) -> bool {
        self.control.get() >> self.layout.enabled_bit & 1 != 0
    }

    fn feed(&self) {
        self.restart.set(self.layout.key);
    }
}
