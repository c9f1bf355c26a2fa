//! The load and store engines.

mod path;

use firstlight_hsi::SRAM_BYTES;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{Operation, Transfer};
pub(super) use path::Path;

use super::footprint::{Footprint, MAX_RUNS, Use};
use super::program::{Needs, Work};
use super::{Refusal, Region, SystemMemory};

use crate::ram::Ram;

/// The cycles from the issue of a transfer to its first byte.
pub(super) const LATENCY: u64 = 100;
/// A row that starts anywhere else moves at 30 % of the rate.
const ALIGNMENT: u64 = 64;

/// The `engine` of a DMA fault that this operation is subject to.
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

/// The length of each dimension in SRAM, with its padding.
fn padded(t: &Transfer) -> [u32; 3] {
    [t.before_x + t.x + t.after_x, t.before_y + t.y + t.after_y, t.z]
}

/// Each run's device address, unless it is padding, and its SRAM address, in the order that they move.
fn runs(t: &Transfer, regions: &[Region]) -> impl Iterator<Item = (Option<u64>, u64)> {
    let base = regions[t.region as usize].base;
    let [nx, ny, nz] = padded(t).map(u64::from);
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
fn bus_cycles(t: &Transfer, regions: &[Region]) -> u64 {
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

pub(super) fn needs(t: &Transfer, regions: &[Region], store: bool) -> Result<Needs, Refusal> {
    let (region, [x, y, z]) = (regions[t.region as usize], padded(t));
    let count: u64 = [x, y, z].map(u64::from).iter().product();
    let is_padded = [x, y, t.tail, t.pad.unsigned_abs()] != [t.x, t.y, 0, 0];
    if count > MAX_RUNS
        || count * u64::from(t.bytes + t.tail) > SRAM_BYTES.into()
        || (store && is_padded)
    {
        return Err((FaultCode::Operand, 0));
    }
    let first = region.base.wrapping_add(t.offset.into());
    let outside = Footprint::new(first, t.bytes, &[(t.x, t.ddr_x), (t.y, t.ddr_y), (t.z, t.ddr_z)]);
    let end = u64::from(t.offset) + outside.reach() + 1;
    if end > region.size.into() || region.base.checked_add(end).is_none() {
        return Err((FaultCode::RegionRange, region.base.wrapping_add(end - 1)));
    } else if store && !region.writable {
        return Err((FaultCode::ReadOnly, first));
    }
    let inside =
        Footprint::new(t.sram, t.bytes + t.tail, &[(x, t.sram_x), (y, t.sram_y), (z, t.sram_z)]);
    let uses = vec![
        Use { footprint: inside, in_sram: true, writes: !store },
        Use { footprint: outside, in_sram: false, writes: store },
    ];
    Ok(Needs { uses, cycles: bus_cycles(t, regions) })
}

pub(super) fn load(
    t: &Transfer,
    regions: &[Region],
    sram: &mut Ram,
    memory: &mut dyn SystemMemory,
    mut path: Path,
) -> Result<(), Refusal> {
    let padding = vec![path.pad(t.pad.to_le_bytes()[0]); (t.bytes + t.tail) as usize];
    let mut run = padding.clone();
    for (from, to) in runs(t, regions) {
        let Some(from) = from.map(|from| path.address(from)) else {
            sram.write(to, &padding);
            continue;
        };
        let data = &mut run[..t.bytes as usize];
        memory.read(from, data).map_err(|_| (FaultCode::Bus, from))?;
        let dropped = data.len() - path.carry(data);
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
) -> Result<(), Refusal> {
    let mut run = Vec::new();
    runs(t, regions).filter_map(|(to, from)| Some((to?, from))).try_for_each(|(to, from)| {
        sram.bytes(from, t.bytes as usize).clone_into(&mut run);
        let (to, carried) = (path.address(to), path.carry(&mut run));
        run.truncate(carried);
        run.resize(carried + path.excess, 0);
        memory.write(to, &run).map_err(|_| (FaultCode::Bus, to))
    })
}
