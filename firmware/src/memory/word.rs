//! Single accesses to any physical address, for the shell and for spin tables.

use core::ptr::with_exposed_provenance_mut as pointer;

use firstlight_boot::mmu::{self, Kind};

use super::cpu_address;

/// One aligned word at any physical address. If that was not mapped, it is until this is dropped.
pub(crate) struct Word {
    address: usize,
    bytes: u64,
    is_temporary: bool,
}

impl Word {
    pub(crate) fn at(address: u64, bytes: u64) -> Result<Self, mmu::Error> {
        assert!(matches!(bytes, 1 | 2 | 4 | 8) && address.is_multiple_of(bytes));
        let address = cpu_address(address);
        let is_temporary = mmu::kind_at(address).is_none();
        if is_temporary {
            mmu::map(address..address.saturating_add(1), Kind::Device)?;
        }
        Ok(Self { address, bytes, is_temporary })
    }

    /// # Safety
    ///
    /// The read has no effect on a device that other code relies on.
    pub(crate) unsafe fn read(&self) -> u64 {
        // SAFETY: it is mapped and aligned.
        unsafe {
            match self.bytes {
                1 => pointer::<u8>(self.address).read_volatile().into(),
                2 => pointer::<u16>(self.address).read_volatile().into(),
                4 => pointer::<u32>(self.address).read_volatile().into(),
                _ => pointer::<u64>(self.address).read_volatile(),
            }
        }
    }

    /// # Safety
    ///
    /// Nothing else relies on what is there.
    #[expect(clippy::cast_possible_truncation, reason = "the word has no other bits")]
    pub(crate) unsafe fn write(&self, value: u64) {
        // SAFETY: it is mapped and aligned, and the caller says that it may change.
        unsafe {
            match self.bytes {
                1 => pointer::<u8>(self.address).write_volatile(value as u8),
                2 => pointer::<u16>(self.address).write_volatile(value as u16),
                4 => pointer::<u32>(self.address).write_volatile(value as u32),
                _ => pointer::<u64>(self.address).write_volatile(value),
            }
        }
    }
}

impl Drop for Word {
    fn drop(&mut self) {
        if self.is_temporary {
            // SAFETY: only this word has used the page. Undoing its mapping cannot fail.
            let _ = unsafe { mmu::unmap(self.address..self.address + 1) };
        }
    }
}
