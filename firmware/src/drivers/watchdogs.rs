//! Drivers that feed a watchdog, and for some kinds start it. None switches its power or clocks.

mod pi_and_designware;
#[cfg(not(feature = "first-silicon"))]
mod supplied;
mod supply;
mod ti_sci;

use tock_registers::interfaces::Readable;
use tock_registers::registers::ReadOnly;

use crate::hal::{Device, Result};
use crate::memory::{cpu_address, map_registers};

/// Maps the register at `offset` in one entry of a node's `reg`.
///
/// # Safety
///
/// `T` is the layout of what is there.
unsafe fn register<T>(node: &Device<'_>, entry: usize, offset: u64) -> Result<&'static T> {
    let block = node.reg(entry).filter(|it| offset + size_of::<T>() as u64 <= it.end - it.start);
    let missing = || alloc::format!("the reg of {} has no offset {offset:#x}", node.name());
    // SAFETY: as the caller says.
    unsafe { map_registers(cpu_address(block.ok_or_else(missing)?.start + offset)) }
}

/// Reads a register of a system controller or a clock controller.
fn read(controller: &Device<'_>, offset: u64) -> Result<u32> {
    // SAFETY: all the registers of these blocks are words.
    Ok(unsafe { register::<ReadOnly<u32>>(controller, 0, offset)? }.get())
}
