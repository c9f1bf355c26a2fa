//! Watchdogs with one bit that says whether they run, and one write that feeds them.

use alloc::boxed::Box;

use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::registers::{ReadOnly, WriteOnly};

use super::when_supplied;
use crate::hal::{Powered, Result, Role, Watchdog};
use crate::register_driver;

/// A register: its entry of `reg`, and its offset in that.
struct At(usize, u64);

struct Layout {
    control: At,
    enabled_bit: u32,
    restart: At,
    key: u32,
}

const ALLWINNER: Layout =
    Layout { control: At(0, 0x18), enabled_bit: 0, restart: At(0, 0x10), key: 0xa57 << 1 | 1 };
const AMLOGIC: Layout = Layout { control: At(0, 0), enabled_bit: 18, restart: At(0, 0xc), key: 0 };
const CADENCE: Layout =
    Layout { control: At(0, 0), enabled_bit: 0, restart: At(0, 8), key: 0x1999 };
const QUALCOMM: Layout = Layout { control: At(0, 8), enabled_bit: 0, restart: At(0, 4), key: 1 };
const SBSA: Layout = Layout { control: At(0, 0), enabled_bit: 0, restart: At(1, 0), key: 0 };

register_driver!(&["allwinner,sun6i-a31-wdt"], Role::Watchdog(|it| new(it, &ALLWINNER)));
register_driver!(
    &["amlogic,meson-gxbb-wdt", "amlogic,t7-wdt"],
    Role::Watchdog(|it| new(it, &AMLOGIC))
);
register_driver!(&["cdns,wdt-r1p2"], Role::Watchdog(|it| new(it, &CADENCE)));
register_driver!(&["qcom,kpss-wdt"], Role::Watchdog(|it| new(it, &QUALCOMM)));
register_driver!(&["arm,sbsa-gwdt"], Role::Watchdog(|it| new(it, &SBSA)));

struct Plain {
    control: &'static ReadOnly<u32>,
    restart: &'static WriteOnly<u32>,
    layout: &'static Layout,
}

fn new(device: &Powered<'_>, layout: &'static Layout) -> Result<Box<dyn Watchdog>> {
    let Layout { control, restart, .. } = layout;
    when_supplied(device, || {
        // SAFETY: each layout is registered for the nodes that are compatible with it.
        unsafe {
            Ok(Plain {
                control: super::register(device.node, control.0, control.1)?,
                restart: super::register(device.node, restart.0, restart.1)?,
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
