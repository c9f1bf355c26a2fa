//! Runs a piece of assembly at any exception level, and reports how it ended.

use core::arch::{asm, global_asm};

macro_rules! mrs {
    ($register:literal) => {{
        let value: u64;
        // SAFETY: EL3 may read every register, and a read changes nothing.
        unsafe { core::arch::asm!(concat!("mrs {}, ", $register), out(reg) value) };
        value
    }};
}

macro_rules! msr {
    ($register:literal, $value:expr) => {{
        let value: u64 = $value;
        // SAFETY: no register that the guest writes changes how EL3 sees memory.
        unsafe { core::arch::asm!(concat!("msr ", $register, ", {}"), "isb", in(reg) value) };
    }};
}

/// Makes a `Snippet`. It may use x0 to x8, and no stack.
macro_rules! snippet {
    ($($line:expr),*) => {{
        #[unsafe(naked)]
        extern "C" fn code(_: u64, _: u64) -> u64 {
            core::arch::naked_asm!($($line,)* "ret")
        }
        code as $crate::cpu::Snippet
    }};
}

pub type Snippet = extern "C" fn(u64, u64) -> u64;

/// An exception level, with its security state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    El0,
    El1,
    El2,
    SecureEl0,
    SecureEl1,
    SecureEl2,
    El3,
}

/// How a snippet ended. The numbers are the level that took the exception.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Returned,
    Undefined,
    Trapped(u64),
    ExternalAbort { far: u64 },
    Irq,
    SError(u64),
    Other { vector: u64, esr: u64 },
}

// Every level shares these vectors. The level that takes an exception describes it in x1 to x4,
// then EL3 resumes `run` at x10.
global_asm!(
    ".macro describe el",
    "    mov x1, x9",
    "    mov x2, #\\el",
    "    mrs x3, esr_el\\el",
    "    mrs x4, far_el\\el",
    ".endm",
    ".section .text.vectors, \"ax\"",
    ".balign 2048",
    ".global vectors",
    "vectors:",
    ".rept 4",
    ".irp kind, 0, 1, 2, 3",
    "    .balign 128",
    "    mov x9, #\\kind",
    "    b 0f",
    ".endr",
    ".endr",
    "0:  mrs x11, currentel",
    "    cmp x11, #(2 << 2)",
    "    b.hi 3f",
    "    b.eq 2f",
    "    describe 1",
    "    smc #0",
    "2:  describe 2",
    "    smc #0",
    "3:  mrs x11, esr_el3",
    "    lsr x11, x11, #26",
    "    cmp x11, #{smc}",
    "    ccmp x9, #0, #0, eq",
    "    b.eq 4f",
    "    describe 3",
    "4:  br x10",
    smc = const EC_SMC,
);

const EC_UNKNOWN: u64 = 0;
const EC_SVC: u64 = 0x15;
const EC_SMC: u64 = 0x17;
const EC_SYSTEM_REGISTER: u64 = 0x18;
const EC_DATA_ABORT_LOWER: u64 = 0x24;
const EC_DATA_ABORT: u64 = 0x25;
const EC_SERROR: u64 = 0x2f;
const FSC_EXTERNAL: u64 = 0x10;

const SCR_NS: u64 = 1;
const SCR_IRQ: u64 = 1 << 1;
pub const SCR_EA: u64 = 1 << 3;
const SCR_RW: u64 = 1 << 10;
const SCR_EEL2: u64 = 1 << 18;
pub const HCR_AMO: u64 = 1 << 5;
pub const HCR_RW: u64 = 1 << 31;
const SPSR_DAIF: u64 = 0xf << 6;

pub fn init() {
    unsafe extern "C" {
        static vectors: u8;
    }
    let base = &raw const vectors as u64;
    msr!("vbar_el1", base);
    msr!("vbar_el2", base);
    msr!("vbar_el3", base);
    msr!("hcr_el2", HCR_RW);
    // An IRQ goes to EL3, so no lower level can mask it.
    msr!("scr_el3", SCR_RW | SCR_EEL2 | SCR_IRQ);
}

/// Runs `code` with DAIF set and its arguments in x0 and x1. Returns its end, and x0 at that time.
pub fn run(level: Level, code: Snippet, arguments: [u64; 2]) -> (End, u64) {
    let (el, ns) = match level {
        Level::El0 => (0, SCR_NS),
        Level::El1 => (1, SCR_NS),
        Level::El2 => (2, SCR_NS),
        Level::SecureEl0 => (0, 0),
        Level::SecureEl1 => (1, 0),
        Level::SecureEl2 => (2, 0),
        Level::El3 => (3, 0),
    };
    msr!("scr_el3", mrs!("scr_el3") & !SCR_NS | ns);
    msr!("spsr_el3", SPSR_DAIF | el << 2);
    msr!("elr_el3", code as usize as u64);

    let (x0, vector, taken_to, esr, far): (u64, u64, u64, u64, u64);
    // SAFETY: snippets and vectors use only caller-saved registers and no stack, and every way out
    // of a snippet leads to label 3, at EL3.
    unsafe {
        asm!(
            "adr x30, 2f",
            "adr x10, 3f",
            "eret",
            "2: svc #0",
            "3:",
            inout("x0") arguments[0] => x0,
            inout("x1") arguments[1] => vector,
            out("x2") taken_to,
            out("x3") esr,
            out("x4") far,
            clobber_abi("C"),
        );
    }
    let end = match (vector, esr >> 26, esr & 0x3f) {
        (0, EC_SVC, _) => End::Returned,
        (0, EC_UNKNOWN, _) => End::Undefined,
        (0, EC_SYSTEM_REGISTER, _) => End::Trapped(taken_to),
        (0, EC_DATA_ABORT | EC_DATA_ABORT_LOWER, FSC_EXTERNAL) => End::ExternalAbort { far },
        (1, ..) => End::Irq,
        (3, EC_SERROR, _) => End::SError(taken_to),
        _ => End::Other { vector, esr },
    };
    (end, x0)
}

/// Counts x0 up from 0 by one an instruction, so that an interrupt shows where it struck.
macro_rules! ruler {
    () => {
        ".rept 200\n add x0, x0, #1\n .endr"
    };
}

pub fn sleep() {
    // SAFETY: WFI only waits.
    unsafe { asm!("wfi") }
}

/// Under `-icount` the cores take turns, and this ends one.
pub fn give_way() {
    // SAFETY: YIELD is a hint.
    unsafe { asm!("yield") }
}
