//! The load and store engines.

use firstlight_hsi::SRAM_BYTES;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::Transfer;

use super::program::{check_in_sram, end_of};
use super::{Refusal, Region, SystemMemory};
use crate::faults::Fault;
use crate::ram::Ram;

/// The cycles from the start of a transfer to its first byte.
pub(super) const LATENCY: u64 = 100;

pub(super) fn total_bytes(t: &Transfer) -> u64 {
    [t.x, t.y, t.z].into_iter().fold(t.bytes.into(), |total: u64, n| total.saturating_mul(n.into()))
}

/// The cycles for which a transfer holds the DDR bus, at 51.2 bytes a cycle.
pub(super) fn bus_cycles(transfer: &Transfer) -> u64 {
    (total_bytes(transfer) * 10).div_ceil(512)
}

pub(super) fn check(t: &Transfer, regions: &[Region], store: bool) -> Result<(), Refusal> {
    let region = regions[t.region as usize];
    check_in_sram(t.sram, t.bytes, &[(t.x, t.sram_x), (t.y, t.sram_y), (t.z, t.sram_z)])?;
    let end = end_of(t.offset, t.bytes, &[(t.x, t.ddr_x), (t.y, t.ddr_y), (t.z, t.ddr_z)]);
    if total_bytes(t) > SRAM_BYTES.into() {
        Err((FaultCode::Operand, 0))
    } else if end > region.size.into() || region.base.checked_add(end).is_none() {
        Err((FaultCode::RegionRange, region.base.wrapping_add(end - 1)))
    } else if store && !region.writable {
        Err((FaultCode::ReadOnly, region.base + u64::from(t.offset)))
    } else {
        Ok(())
    }
}

/// The device address and the SRAM address of each run, in the order that they move.
fn runs(t: &Transfer, regions: &[Region]) -> impl Iterator<Item = (u64, u64)> {
    let base = regions[t.region as usize].base;
    let [nx, ny, nz] = [t.x, t.y, t.z].map(u64::from);
    (0..nx * ny * nz).map(move |run| {
        let (x, y, z) = (run % nx, run / nx % ny, run / nx / ny);
        let at = |[start, dx, dy, dz]: [u64; 4]| start + x * dx + y * dy + z * dz;
        let offset = at([t.offset, t.ddr_x, t.ddr_y, t.ddr_z].map(u64::from));
        (base + offset, at([t.sram, t.sram_x, t.sram_y, t.sram_z].map(u64::from)))
    })
}

pub(super) fn load(
    transfer: &Transfer,
    regions: &[Region],
    sram: &mut Ram,
    memory: &mut dyn SystemMemory,
) -> Result<(), Refusal> {
    let mut run = vec![0; transfer.bytes as usize];
    runs(transfer, regions).try_for_each(|(from, to)| {
        memory.read(from, &mut run).map_err(|_| (FaultCode::Bus, from))?;
        sram.write(to, &run);
        Ok(())
    })
}

pub(super) fn store(
    transfer: &Transfer,
    regions: &[Region],
    sram: &Ram,
    memory: &mut dyn SystemMemory,
    faults: &[Fault],
) -> Result<(), Refusal> {
    let excess: &[u8] = if faults.contains(&Fault::DmaOverrun {}) { &[0] } else { &[] };
    runs(transfer, regions).try_for_each(|(to, from)| {
        let run = [sram.bytes(from, transfer.bytes as usize), excess].concat();
        memory.write(to, &run).map_err(|_| (FaultCode::Bus, to))
    })
}
