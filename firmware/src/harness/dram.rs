//! One test's use of DRAM: all of it uncached, to test it, or buffers in it, for DMA.

use alloc::vec::Vec;
use core::cell::{Cell, OnceCell};
use core::ops::Range;

use firstlight_boot::cache;
use firstlight_boot::mmu::{self, Kind};

use super::devices::Devices;
use crate::cpu_range;
use crate::dma::{Buffer, Element};
use crate::hal::{Pins, Result};
use crate::memory::{Dram, Window};

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("a test can have either buffers in DRAM or all of it, not both")]
    Mixed,
    #[error("DRAM has no room for another buffer of {0} bytes")]
    Full(usize),
}

struct Mapped {
    kind: Kind,
    /// The DRAM behind a controller. `None` stands for the board's free memory.
    trained: Option<Range<u64>>,
    pins: Option<Pins>,
}

impl Mapped {
    fn ranges<'a>(&'a self, devices: &'a Devices) -> &'a [Range<u64>] {
        self.trained.as_ref().map_or(&devices.free_memory, core::slice::from_ref)
    }

    /// Where buffers come from.
    fn pool(&self, devices: &Devices) -> Range<usize> {
        self.ranges(devices).iter().map(cpu_range).max_by_key(Range::len).unwrap_or_default()
    }
}

/// It owns nothing on the heap, so it is whole after an abort.
#[derive(Default)]
pub struct Lease {
    mapped: OnceCell<Mapped>,
    used: Cell<usize>,
}

impl Lease {
    fn map(&self, devices: &Devices, kind: Kind) -> Result<&Mapped> {
        if let Some(mapped) = self.mapped.get() {
            return if mapped.kind == kind { Ok(mapped) } else { Err(Refusal::Mixed.into()) };
        }
        let controller =
            devices.ddr.node().is_ok().then(|| devices.lend(&devices.ddr)).transpose()?;
        let mapped = self.mapped.get_or_init(|| Mapped {
            kind,
            trained: controller.as_ref().map(|controller| controller.memory()),
            pins: controller.and_then(|controller| controller.pins()),
        });
        for range in mapped.ranges(devices) {
            mmu::map(cpu_range(range), kind)?;
        }
        Ok(mapped)
    }

    pub fn whole(&self, devices: &Devices) -> Result<Dram<'_>> {
        let mapped = self.map(devices, Kind::Device)?;
        // SAFETY: the ranges are free, hold no buffers, and stay mapped until `release` ends the lease.
        let window = |range: &Range<u64>| unsafe { Window::new(range.clone()) };
        let windows: Vec<_> = mapped.ranges(devices).iter().map(window).collect();
        Ok(Dram { windows, pins: mapped.pins })
    }

    pub fn buffer<T: Element>(&self, devices: &Devices, length: usize) -> Result<Buffer<'_, T>> {
        let pool = self.map(devices, Kind::Cached)?.pool(devices);
        let (start, bytes) = (pool.start + self.used.get(), Buffer::<T>::footprint(length));
        if bytes > pool.end - start {
            return Err(Refusal::Full(bytes).into());
        }
        self.used.set(self.used.get() + bytes);
        // SAFETY: nobody else has been given these bytes, and they stay mapped until `release`.
        let space = unsafe {
            core::slice::from_raw_parts_mut(core::ptr::with_exposed_provenance_mut(start), bytes)
        };
        Ok(Buffer::new(space, length))
    }

    /// Leaves DRAM unmapped, with nothing of it dirty in the cache.
    pub fn release(self, devices: &Devices) -> core::result::Result<(), mmu::Error> {
        let Some(mapped) = self.mapped.get() else { return Ok(()) };
        let start = mapped.pool(devices).start;
        cache::clean_and_invalidate(start..start + self.used.get());
        mapped.ranges(devices).iter().try_for_each(|range| mmu::unmap(cpu_range(range)))
    }
}
