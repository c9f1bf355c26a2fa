//! What a UART's driver implements, and how it describes the UARTs that it serves.

use alloc::boxed::Box;

use crate::{NoRate, Rate};

/// A UART. No method waits.
pub trait Console {
    /// Whether it can take another byte.
    fn has_room(&self) -> bool;
    /// Gives it a byte.
    fn send(&self, byte: u8);
    /// Whether every byte has left the pin.
    fn is_idle(&self) -> bool;
    /// The next byte that has come in, if there is one.
    fn receive(&self) -> Option<u8>;
    /// Sets it up from reset for 8 data bits, no parity and one stop bit, at this rate. Only a
    /// first-silicon image asks for that.
    fn set_rate(&self, _rate: Rate) -> Result<(), NoRate> {
        Err(NoRate::Driver)
    }
}

/// How a 16550's registers are spaced and accessed. Samsung's UART has two widths, and the others
/// have only one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Register N is at `N << shift`.
    pub shift: u8,
    /// The bytes in an access: 1, 2 or 4.
    pub width: u8,
}

/// One kind of UART.
#[derive(Debug)]
pub struct Family {
    /// Its names in the `console` option. The first is the one to show. Where Linux has one name for
    /// several families, it means the first of them, unless the device tree knows better.
    pub names: &'static [&'static str],
    /// Its `compatible` strings.
    pub compatible: &'static [&'static str],
    /// Its layout, unless the device tree or the option gives another.
    pub layout: Layout,
    /// Makes its driver. The caller says that such a UART is mapped at the address, for good.
    pub open: unsafe fn(usize, Layout) -> Box<dyn Console>,
}

impl Family {
    /// The most bytes from its address on that any driver touches.
    pub const SPAN: u64 = 0x1000;

    /// One whose registers are the block `R`, at a multiple of 4.
    pub(crate) const fn of<R: Block>(
        names: &'static [&'static str],
        compatible: &'static [&'static str],
    ) -> Self {
        Self { names, compatible, layout: Layout { shift: 2, width: 4 }, open: open::<R> }
    }
}

/// A block of registers that a driver is made from.
pub(crate) trait Block: 'static {
    /// Enables the UART, and makes its driver.
    fn open(&'static self) -> Box<dyn Console>;
}

unsafe fn open<R: Block>(address: usize, _: Layout) -> Box<dyn Console> {
    const { assert!(size_of::<R>() as u64 <= Family::SPAN) };
    // SAFETY: the caller says that these registers are there, and stay mapped.
    unsafe { &*core::ptr::with_exposed_provenance::<R>(address) }.open()
}

/// Waits while a driver takes a UART over, for longer than a full FIFO needs to drain. It counts,
/// because the timer is untested, and then goes on regardless.
pub(crate) fn settle(is_done: impl Fn() -> bool) {
    (0..1_000_000).find(|_| is_done());
}

pub(crate) fn low_byte(word: u32) -> u8 {
    word.to_le_bytes()[0]
}
