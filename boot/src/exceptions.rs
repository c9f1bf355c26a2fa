//! EL1's vectors. They keep every general, SIMD and floating-point register.

use core::arch::global_asm;
use core::mem::offset_of;

use aarch64_cpu::asm::barrier::{SY, isb};
use aarch64_cpu::registers::{ESR_EL1, FAR_EL1, Readable, VBAR_EL1, Writeable};

use crate::abort::{Abort, Exception};
use crate::hooks::{FIRSTLIGHT_HOOKS, Interrupted};
use crate::recovery::abort;

#[repr(C, align(16))]
struct Frame {
    x: [usize; 30],
    lr: usize,
    _padding: u64,
    elr: usize,
    spsr: u64,
    fpcr: u64,
    fpsr: u64,
    q: [u128; 32],
}

// Each group of four vectors is in this order.
const SYNCHRONOUS: u64 = 0;
const IRQ: u64 = 1;
const FIQ: u64 = 2;

global_asm!(
    ".macro firstlight_frame move",
    ".irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29",
    "\\move x\\n, [sp, #{x} + 8 * \\n]",
    ".endr",
    "\\move x30, [sp, #{lr}]",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
    "\\move q\\n, [sp, #{q} + 16 * \\n]",
    ".endr",
    ".endm",

    ".section .text.firstlight_vectors, \"ax\"",
    ".balign 0x800",
    ".global firstlight_vectors",
    "firstlight_vectors:",
    ".rept 4",
    ".irp kind, 0, 1, 2, 3",
    ".balign 0x80",
    "sub sp, sp, #{size}",
    "stp x0, x1, [sp, #{x}]",
    "mov x1, #\\kind",
    "b 0f",
    ".endr",
    ".endr",

    "0: firstlight_frame str",
    "mrs x2, elr_el1",
    "mrs x3, spsr_el1",
    "stp x2, x3, [sp, #{elr}]",
    "mrs x2, fpcr",
    "mrs x3, fpsr",
    "stp x2, x3, [sp, #{fpcr}]",
    "mov x0, sp",
    "bl {handle}",
    "ldp x2, x3, [sp, #{fpcr}]",
    "msr fpcr, x2",
    "msr fpsr, x3",
    "ldp x2, x3, [sp, #{elr}]",
    "msr elr_el1, x2",
    "msr spsr_el1, x3",
    "firstlight_frame ldr",
    "ldp x0, x1, [sp, #{x}]",
    "add sp, sp, #{size}",
    "eret",
    size = const size_of::<Frame>(),
    x = const offset_of!(Frame, x),
    lr = const offset_of!(Frame, lr),
    elr = const offset_of!(Frame, elr),
    fpcr = const offset_of!(Frame, fpcr),
    q = const offset_of!(Frame, q),
    handle = sym handle,
);

extern "C" fn handle(frame: &Frame, kind: u64) {
    let esr = ESR_EL1.extract();
    let [low, high, ..] = esr.get().to_le_bytes();
    match kind {
        IRQ => (FIRSTLIGHT_HOOKS.irq)(Interrupted { pc: frame.elr, lr: frame.lr, fp: frame.x[29] }),
        FIQ => abort(Abort::Fiq { pc: frame.elr }),
        SYNCHRONOUS
            if esr.matches_all(ESR_EL1::EC::SVC64)
                && (FIRSTLIGHT_HOOKS.supervisor_call)(u16::from_le_bytes([low, high])) => {}
        _ => abort(Abort::Exception(Exception {
            esr: esr.get(),
            far: FAR_EL1.get(),
            pc: frame.elr,
            lr: frame.lr,
        })),
    }
}

pub(crate) fn install() {
    unsafe extern "C" {
        static firstlight_vectors: u8;
    }
    VBAR_EL1.set((&raw const firstlight_vectors).addr() as u64);
    isb(SY);
}
