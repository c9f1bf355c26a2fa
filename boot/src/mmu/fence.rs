//! Heap memory between two unmapped pages, to catch code that leaves its buffer.
//!
//! The pages are mapped a second time, far from any real address. The heap's own mapping stays as it
//! is, so an abort that skips the destructor does no harm.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::{Attributes, CACHED, Error, set, set_at};
use crate::layout::PAGE;

/// The last 2 MiB that are translated, which one table maps.
const WINDOW: usize = (1 << 48) - SLOTS * SLOT;
const SLOTS: usize = 4;
const SLOT: usize = 512 << 10;

#[derive(Clone)]
#[repr(C, align(4096))]
struct Page([u128; PAGE / 16]);

/// A type for which any bytes are a value.
///
/// # Safety
///
/// That is so, and its size divides a page.
pub unsafe trait Integer {}
// SAFETY: it is an integer.
unsafe impl Integer for i8 {}
// SAFETY: it is an integer.
unsafe impl Integer for i32 {}

/// Pages of zeros, with no page mapped on either side.
pub struct Fenced {
    _pages: Vec<Page>,
    range: Range<usize>,
}

impl Fenced {
    /// Takes `count` pages, at most 126, for one of 4 slots.
    ///
    /// # Safety
    ///
    /// No other `Fenced` of this slot is used or dropped while this one lives.
    pub unsafe fn new(slot: usize, count: usize) -> Result<Self, Error> {
        assert!(slot < SLOTS && (count + 2) * PAGE <= SLOT);
        let (mut pages, base) = (vec![Page([0; _]); count], WINDOW + slot * SLOT);
        let range = base + PAGE..base + (1 + count) * PAGE;
        // An abort may have left the slot mapped.
        if super::kind_at(range.start).is_some() {
            set(range.start..base + SLOT - PAGE, Attributes::empty())?;
        }
        set_at(range.clone(), pages.as_mut_ptr().expose_provenance(), CACHED)?;
        Ok(Self { _pages: pages, range })
    }

    /// All of it.
    pub fn elements<T: Integer>(&mut self) -> &mut [T] {
        let start = core::ptr::with_exposed_provenance_mut(self.range.start);
        // SAFETY: the range is mapped to pages that `self` owns, and uses in no other way.
        unsafe { core::slice::from_raw_parts_mut(start, self.range.len() / size_of::<T>()) }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // If the tables cannot be changed, the next `new` says so.
        let _ = set(self.range.clone(), Attributes::empty());
    }
}
