//! NXP's two watchdogs: the 16-bit one of the i.MX 8M and Layerscape, and that of the i.MX 8ULP and 9.

use core::cell::Cell;

use super::when_supplied;
use crate::hal::prelude::*;
use crate::time::Instant;

register_bitfields![u32, Control [ENABLED 7, WHOLE_WORD_COMMANDS 13, WINDOWED 15]];

register_structs! {
    Imx21Registers {
        (0x0 => control: ReadWrite<u16>),
        (0x2 => service: WriteOnly<u16>),
        (0x4 => @END),
    },
    UlpRegisters {
        (0x00 => control: ReadOnly<u32, Control::Register>),
        (0x04 => count: ReadWrite<u32>),
        (0x08 => _timeout),
        (0x0c => window: ReadOnly<u32>),
        (0x10 => @END),
    }
}

const IMX21_ENABLED: u16 = 1 << 2;
/// Has a timeout also assert WDOG_B, on which the board's PMIC cycles the power.
const IMX21_SIGNALS_TIMEOUT: u16 = 1 << 3;
/// Both read the same in either byte order.
const IMX21_SERVICE: [u16; 2] = [0x5555, 0xaaaa];

const ULP_REFRESH: [u32; 2] = [0xa602, 0xb480];
/// Five ticks of the slowest counter, at 125 Hz. Until a refresh has reached the counter, that may
/// still show an open window, and a second refresh would come too early.
const ULP_SETTLING: Duration = Duration::from_millis(40);

register_driver!(&["fsl,imx21-wdt"], Role::Watchdog(imx21));
register_driver!(&["fsl,imx7ulp-wdt", "fsl,imx8ulp-wdt", "fsl,imx93-wdt"], Role::Watchdog(ulp));

struct Imx21 {
    registers: &'static Imx21Registers,
    big_endian: bool,
    has_reset_output: bool,
}

fn imx21(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    let big_endian = device.node.bytes("big-endian").is_some();
    let has_reset_output = device.node.bytes("fsl,ext-reset-output").is_some();
    when_supplied(device, || {
        // SAFETY: the node is compatible with this layout.
        Ok(Imx21 { registers: unsafe { device.registers(0)? }, big_endian, has_reset_output })
    })
}

impl Imx21 {
    /// Converts between the CPU's byte order and the device's.
    fn ordered(&self, value: u16) -> u16 {
        if self.big_endian { value.swap_bytes() } else { value }
    }
}

impl Watchdog for Imx21 {
    fn is_running(&self) -> bool {
        self.ordered(self.registers.control.get()) & IMX21_ENABLED != 0
    }

    fn feed(&self) {
        IMX21_SERVICE.into_iter().for_each(|key| self.registers.service.set(key));
    }

    fn start(&self, timeout: Duration) {
        // The high byte is the time in half seconds, less one. Clearing bit 4 or 5 would reset at once.
        let half_seconds = (timeout.as_millis() / 500).clamp(1, 256) as u16;
        let output = if self.has_reset_output { IMX21_SIGNALS_TIMEOUT } else { 0 };
        let low_byte = self.ordered(self.registers.control.get()) & 0xff | output;
        let control = (half_seconds - 1) << 8 | low_byte;
        self.registers.control.set(self.ordered(control));
        self.registers.control.set(self.ordered(control | IMX21_ENABLED));
        self.feed();
    }
}

struct Ulp {
    registers: &'static UlpRegisters,
    settled_at: Cell<Instant>,
}

fn ulp(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    let settled_at = Cell::new(Instant::after(ULP_SETTLING));
    // SAFETY: the node is compatible with this layout.
    when_supplied(device, || Ok(Ulp { registers: unsafe { device.registers(0)? }, settled_at }))
}

impl Watchdog for Ulp {
    fn is_running(&self) -> bool {
        self.registers.control.is_set(Control::ENABLED)
    }

    fn feed(&self) {
        if Instant::now() < self.settled_at.get() {
            return;
        }
        let UlpRegisters { control, count, window, .. } = self.registers;
        let (control, [first, second]) = (control.extract(), ULP_REFRESH);
        if control.is_set(Control::WINDOWED) && count.get() <= window.get() {
            return;
        }
        if control.is_set(Control::WHOLE_WORD_COMMANDS) {
            count.set(second << 16 | first);
        } else {
            count.set(first);
            count.set(second);
        }
        self.settled_at.set(Instant::after(ULP_SETTLING));
    }
}
