//! The interface between the SoC and the machine around it.

use std::ops::Range;

/// How a core's access ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It completes. A read gives this value.
    Done(u64),
    /// The core takes a synchronous external abort.
    BusError,
    /// The core takes an SError.
    SError,
    /// It never ends.
    Hang,
}

/// An access that nothing answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BusError;

/// The machine that the SoC is part of. Times are virtual, in nanoseconds.
pub trait Host {
    /// The time now.
    fn now(&self) -> u64;
    /// Asks for one call of [`Soc::advance`](crate::Soc::advance), in place of any earlier request.
    fn set_deadline(&mut self, time: Option<u64>);
    /// Sets the level of an interrupt line.
    fn set_irq(&mut self, spi: u32, level: bool);
    /// Says whether accesses to these pages come to the SoC, or go straight to its bytes.
    fn set_trapped(&mut self, pages: Range<u64>, trapped: bool);
    /// Reads memory that is not the SoC's own.
    fn dma_read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError>;
    /// Writes memory that is not the SoC's own.
    fn dma_write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BusError>;
}
