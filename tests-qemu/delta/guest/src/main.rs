//! Tests firstlight's changes to QEMU from the inside, and prints TAP.
//!
//! It needs `virt` with EL3, EL2, a GICv2 and two `max` cores, `-icount shift=0,sleep=off`,
//! semihosting, and the two instances of `model.c` that `model.rs` names. The checks run at EL3
//! with the MMU off, and send short pieces of assembly to the level under test.

#![no_std]
#![no_main]

#[macro_use]
mod cpu;

mod board;
mod bridge;
mod counting;
mod devicetree;
mod model;
mod pmu;
mod pmu_access;
mod second_core;
mod tap;

use core::arch::naked_asm;

#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn _start() -> ! {
    naked_asm!(
        "mrs x0, mpidr_el1",
        "and x0, x0, #0xff",
        "ldr x1, =stacks_top",
        "sub x1, x1, x0, lsl #16",
        "mov sp, x1",
        "cbz x0, {main}",
        "b {second}",
        main = sym main,
        second = sym second_core::main,
    )
}

extern "C" fn main() -> ! {
    // The model outlives a reset, so the checks run in the second boot and can see it.
    if model::FIRST.get(model::Reg::Resets) == 1 {
        board::reset();
    }
    tap::begin();
    cpu::init();
    board::init_gic();
    second_core::wait_until_asleep();

    bridge::check_all();
    counting::check_all();
    pmu_access::check_all();
    second_core::check_all();
    tap::finish()
}
