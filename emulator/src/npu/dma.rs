//! The load and store engines.

mod path;

use std::convert::Infallible;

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

/// Gives `visit` each run's device address, unless it is padding, and its SRAM address, in the order
/// that they move.
fn each_run<E>(
    t: &Transfer,
    regions: &[Region],
    mut visit: impl FnMut(Option<u64>, u64) -> Result<(), E>,
) -> Result<(), E> {
    let ([nx, ny, nz], base) = (t.padded(), regions[t.region as usize].base);
    let times = |count: u32, stride: u32| u64::from(count) * u64::from(stride);
    let inside = |place: u32, before, count| place.checked_sub(before).filter(|&at| at < count);
    for (y, z) in (0..nz).flat_map(|z| (0..ny).map(move |y| (y, z))) {
        let in_sram = u64::from(t.sram) + times(y, t.sram_y) + times(z, t.sram_z);
        let in_region = inside(y, t.before_y, t.y)
            .map(|y| base + u64::from(t.offset) + times(y, t.ddr_y) + times(z, t.ddr_z));
        for x in 0..nx {
            let source = in_region.zip(inside(x, t.before_x, t.x));
            visit(source.map(|(row, x)| row + times(x, t.ddr_x)), in_sram + times(x, t.sram_x))?;
        }
    }
    Ok(())
}

/// The cycles for which a transfer holds the DDR bus, at 51.2 bytes a cycle for aligned rows.
pub(super) fn bus_cycles(t: &Transfer, regions: &[Region]) -> u64 {
    // In thirds of a byte's time: an aligned byte takes 3, and a misaligned one 10.
    let (mut thirds, mut row_end, mut each) = (0, None, 0);
    let Ok(()) = each_run::<Infallible>(t, regions, |device, _| {
        if let Some(start) = device {
            if row_end != Some(start) {
                each = if start.is_multiple_of(ALIGNMENT) { 3 } else { 10 };
            }
            thirds += each * u64::from(t.bytes);
            row_end = Some(start + u64::from(t.bytes));
        }
        Ok(())
    });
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
    let is_plain = path.is_faultless() && t.tail == 0;
    each_run(t, regions, |from, to| {
        let Some(from) = from.map(|from| path.address(from)) else {
            sram.write(to, &padding);
            return Ok(());
        };
        let bus_error = |_| Fault { code: FaultCode::Bus, address: from };
        if is_plain {
            return sram.update(to, run.len(), |cells| memory.read(from, cells)).map_err(bus_error);
        }
        let data = &mut run[..t.bytes as usize];
        memory.read(from, data).map_err(bus_error)?;
        let dropped = data.len() - path.transfer(data);
        sram.write(to, if dropped == 0 { &run } else { &run[..t.bytes as usize - dropped] });
        Ok(())
    })
}

pub(super) fn store(
    t: &Transfer,
    regions: &[Region],
    sram: &Ram,
    memory: &mut dyn SystemMemory,
    mut path: Path,
) -> Result<(), Fault> {
    let (mut run, is_plain) = (Vec::new(), path.is_faultless());
    each_run(t, regions, |to, from| {
        let Some(to) = to.map(|to| path.address(to)) else { return Ok(()) };
        let mut data = sram.bytes(from, t.bytes as usize);
        if !is_plain {
            data.clone_into(&mut run);
            let arrived = path.transfer(&mut run);
            run.truncate(arrived);
            run.resize(arrived + path.excess, 0);
            data = &run;
        }
        memory.write(to, data).map_err(|_| Fault { code: FaultCode::Bus, address: to })
    })
}
