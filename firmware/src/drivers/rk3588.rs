//! The Rockchip RK3588: its thermometer, its NPU, and the NPU's rail, domains and clocks. None of
//! this has run on silicon. `docs/rk3588.md` says what each register write rests on.
//!
//! The PMU and the CRU have no [`Role`](crate::hal::Role), since the `power` and `clock` stages would
//! then use them, and a mistake here could cost a board the results of `ddr`.

pub(crate) mod cru;
mod i2c;
pub(crate) mod job;
pub(crate) mod npu;
pub(crate) mod npu_core;
pub(crate) mod pmu;
pub(crate) mod rail;
mod scmi;
pub(crate) mod tsadc;

use firstlight_platform::Board;
use tock_registers::RegisterLongName;

use crate::cause::harness::{BadNode, Wait};
use crate::hal::prelude::*;
use crate::memory::{cpu_address, map_registers};

/// Maps the registers of the first node with this `compatible` string.
///
/// # Safety
///
/// `T` is the layout of such a node's registers.
unsafe fn block<T>(board: Board<'static>, compatible: &'static str) -> Result<&'static T> {
    let reg = board.find(|node| node.is_compatible(compatible)).and_then(|node| node.reg(0));
    let reg = reg.ok_or(BadNode { node: compatible, property: "node" })?;
    // SAFETY: as the caller says.
    unsafe { map_registers(cpu_address(reg.start)) }
}

/// Writes only these fields of a register whose upper half enables the bits of its lower half.
fn write_masked<R: RegisterLongName>(register: &ReadWrite<u32, R>, fields: FieldValue<u32, R>) {
    register.set(fields.mask() << 16 | fields.value);
}

/// The same, and checks that the register has taken them.
fn write_checked<R: RegisterLongName + Copy>(
    name: &'static str,
    register: &ReadWrite<u32, R>,
    fields: FieldValue<u32, R>,
) -> core::result::Result<(), Wait> {
    write_masked(register, fields);
    wait_for(name, register, fields, Duration::from_micros(100)).map_err(|timeout| timeout.0)
}

/// The bits of `mask`, all set or all clear.
fn bits(mask: u32, are_set: bool) -> FieldValue<u32, ()> {
    FieldValue::<u32, ()>::new(mask, 0, if are_set { mask } else { 0 })
}
