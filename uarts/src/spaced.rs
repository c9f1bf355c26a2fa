//! Registers of one byte each, whose spacing and access width are known only at run time.

use core::ptr::with_exposed_provenance_mut as pointer;

use crate::{Layout, low_byte};

pub(crate) struct Spaced {
    address: usize,
    layout: Layout,
}

impl Spaced {
    /// # Safety
    ///
    /// Each register that is read or written has to be mapped there, in this layout, for good.
    pub(crate) unsafe fn new(address: usize, layout: Layout) -> Self {
        Self { address, layout }
    }

    pub(crate) fn read(&self, register: usize) -> u8 {
        let at = self.address + (register << self.layout.shift);
        // SAFETY: the caller of `new` said that the registers are there, in this layout.
        low_byte(unsafe {
            match self.layout.width {
                1 => pointer::<u8>(at).read_volatile().into(),
                2 => pointer::<u16>(at).read_volatile().into(),
                _ => pointer::<u32>(at).read_volatile(),
            }
        })
    }

    pub(crate) fn write(&self, register: usize, byte: u8) {
        let at = self.address + (register << self.layout.shift);
        // SAFETY: as in `read`.
        unsafe {
            match self.layout.width {
                1 => pointer::<u8>(at).write_volatile(byte),
                2 => pointer::<u16>(at).write_volatile(byte.into()),
                _ => pointer::<u32>(at).write_volatile(byte.into()),
            }
        }
    }
}
