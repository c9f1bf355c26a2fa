//! Memory under test, reached without the caches.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::Range;

pub use firstlight_logic::memtest::Memory;
use firstlight_logic::memtest::{Pins, WORD};

use crate::cpu_address;

/// A range of physical memory that is mapped as Device memory.
#[derive(Debug)]
pub struct Window<'a> {
    range: Range<u64>,
    mapping: PhantomData<&'a ()>,
}

impl Window<'_> {
    /// # Safety
    ///
    /// The range stays mapped for the window's lifetime, and no Rust object lives in it.
    pub(crate) unsafe fn new(range: Range<u64>) -> Self {
        Self { range, mapping: PhantomData }
    }

    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    #[inline]
    fn word(&self, address: u64) -> *mut u64 {
        assert!(self.range.contains(&address) && address.is_multiple_of(WORD));
        core::ptr::with_exposed_provenance_mut(cpu_address(address))
    }
}

impl Memory for Window<'_> {
    #[inline]
    fn read(&mut self, address: u64) -> u64 {
        // SAFETY: `word` has checked that it is an aligned word of the window.
        unsafe { self.word(address).read_volatile() }
    }

    #[inline]
    fn write(&mut self, address: u64, value: u64) {
        // SAFETY: as for `read`.
        unsafe { self.word(address).write_volatile(value) }
    }
}

/// All the DRAM that a test may overwrite.
#[derive(Debug)]
pub struct Dram<'a> {
    pub(crate) windows: Vec<Window<'a>>,
    /// Which pins carry the CPU's bits, if that is known.
    pub pins: Option<Pins>,
}

impl<'a> Dram<'a> {
    /// Its addresses: at least one range, of whole pages, lowest first.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        self.windows.iter().map(Window::range).collect()
    }

    /// The part that holds `address`. Panics if none does.
    pub fn window(&mut self, address: u64) -> &mut Window<'a> {
        let window = self.windows.iter_mut().find(|window| window.range.contains(&address));
        window.expect("an address in free DRAM")
    }
}

impl Memory for Dram<'_> {
    fn read(&mut self, address: u64) -> u64 {
        self.window(address).read(address)
    }

    fn write(&mut self, address: u64, value: u64) {
        self.window(address).write(address, value);
    }
}
