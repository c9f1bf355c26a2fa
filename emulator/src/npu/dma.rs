//! The load and store engines.

mod path;

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{Operation, Transfer};
pub(super) use path::Path;

use super::program::{MemoryAccess, Work};
use super::{Fault, Region, SystemMemory};
use crate::ram::Ram;

/// The cycles from the issue of a transfer to its first byte.
pub(super) const LATENCY: u64 = 100;
/// A row that starts anywhere else moves at 30 % of the rate.
const ALIGNMENT: u64 = 64;

/// For a transfer, its number as the `engine` parameter of an injected DMA fault: 0 load, 1 store.
pub(super) fn direction(work: &Work) -> Option<u64> {
    match work {
        Work::BuiltIn(Operation::Load(_)) => Some(0),
        Work::BuiltIn(Operation::Store(_)) => Some(1),
        _ => None,
    }
}

/// The bytes that cross the bus.
pub(super) fn total_bytes(t: &Transfer) -> u64 {
    [t.bytes, t.x, t.y, t.z].map(u64::from).iter().product()
}

/// Each run's device address, unless it is padding, and its SRAM address, in the order that they move.
fn runs(t: &Transfer, regions: &[Region]) -> impl Iterator<Item = (Option<u64>, u64)> {
    let base = regions[t.region as usize].base;
    let [nx, ny, nz] = t.padded().map(u64::from);
    (0..nx * ny * nz).map(move |run| {
        let (x, y, z) = (run % nx, run / nx % ny, run / nx / ny);
        let at = |[start, dx, dy, dz]: [u32; 4], x: u64, y: u64| {
            u64::from(start) + x * u64::from(dx) + y * u64::from(dy) + z * u64::from(dz)
        };
        let inside = |place: u64, before: u32, count: u32| {
            place.checked_sub(before.into()).filter(|&at| at < count.into())
        };
        let source = inside(x, t.before_x, t.x).zip(inside(y, t.before_y, t.y));
        let device = source.map(|(x, y)| base + at([t.offset, t.ddr_x, t.ddr_y, t.ddr_z], x, y));
        (device, at([t.sram, t.sram_x, t.sram_y, t.sram_z], x, y))
    })
}

/// The cycles for which a transfer holds the DDR bus, at 51.2 bytes a cycle for aligned rows.
pub(super) fn bus_cycles(t: &Transfer, regions: &[Region]) -> u64 {
    // In thirds of a byte's time: an aligned byte takes 3, and a misaligned one 10.
    let (mut thirds, mut row_end, mut each) = (0, None, 0);
    for start in runs(t, regions).filter_map(|(device, _)| device) {
        if row_end != Some(start) {
            each = if start.is_multiple_of(ALIGNMENT) { 3 } else { 10 };
        }
        thirds += each * u64::from(t.bytes);
        row_end = Some(start + u64::from(t.bytes));
    }
    (thirds * 10).div_ceil(3 * firstlight_hsi::DDR_BYTES_IN_TEN_CYCLES)
}

/// Checks a transfer against its region's size and `WRITABLE` flag.
pub(super) fn region_access(
    t: &Transfer,
    regions: &[Region],
    writes: bool,
) -> Result<MemoryAccess, Fault> {
    let Region { base, size, writable } = regions[t.region as usize];
    let footprint = t.in_region(base);
    let end = u64::from(t.offset) + footprint.reach() + 1;
    if end > size.into() || base.checked_add(end).is_none() {
        Err(Fault { code: FaultCode::RegionRange, address: base.wrapping_add(end - 1) })
    } else if writes && !writable {
        Err(Fault { code: FaultCode::ReadOnly, address: footprint.span().start })
    } else {
        Ok(MemoryAccess { footprint, in_sram: false, writes })
    }
}

pub(super) fn load(
    t: &Transfer,
    regions: &[Region],
    sram: &mut Ram,
    memory: &mut dyn SystemMemory,
    mut path: Path,
) -> Result<(), Fault> {
    let padding = vec![path.pad(t.pad.to_le_bytes()[0]); (t.bytes + t.tail) as usize];
    let mut run = padding.clone();
    for (from, to) in runs(t, regions) {
        let Some(from) = from.map(|from| path.address(from)) else {
            sram.write(to, &padding);
            continue;
        };
        let data = &mut run[..t.bytes as usize];
        memory.read(from, data).map_err(|_| Fault { code: FaultCode::Bus, address: from })?;
        let dropped = data.len() - path.transfer(data);
        sram.write(to, if dropped == 0 { &run } else { &run[..t.bytes as usize - dropped] });
    }
    Ok(())
}

pub(super) fn store(
    t: &Transfer,
    regions: &[Region],
    sram: &Ram,
    memory: &mut dyn SystemMemory,
    mut path: Path,
) -> Result<(), Fault> {
    let mut run = Vec::new();
    runs(t, regions).filter_map(|(to, from)| Some((to?, from))).try_for_each(|(to, from)| {
        sram.bytes(from, t.bytes as usize).clone_into(&mut run);
        let (to, arrived) = (path.address(to), path.transfer(&mut run));
        run.truncate(arrived);
        run.resize(arrived + path.excess, 0);
        memory.write(to, &run).map_err(|_| Fault { code: FaultCode::Bus, address: to })
    })
}
