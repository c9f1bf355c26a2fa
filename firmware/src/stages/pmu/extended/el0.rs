//! Runs a few instructions at EL0. They have no memory and no stack, and every interrupt is masked.

use core::arch::asm;

use firstlight_boot::abort::{Abort, Exception};
use firstlight_boot::recovery::{abort, catch};
use firstlight_protocol::syndrome::Syndrome;

/// EL0, with every interrupt masked.
const SPSR: u64 = 0x3c0;

/// Code that finds its argument in x0, leaves its result in x30, and ends with `svc #0`.
#[derive(Clone, Copy)]
pub(crate) struct Code(pub unsafe extern "C" fn());

/// Makes [`Code`] from lines of assembly.
macro_rules! code {
    ($($line:expr),+) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn at_el0() {
            core::arch::naked_asm!($($line,)+ "svc #0")
        }
        super::el0::Code(at_el0)
    }};
}
pub(super) use code;

impl Code {
    /// Its result, or the exception that it took in place of its SVC.
    #[inline(never)]
    pub(crate) fn run(self, argument: u64) -> Result<u64, Syndrome> {
        // SAFETY: EL0 can write no memory. Any exception from there is an abort, which puts back the
        // registers, and the closure owns nothing.
        let ended = unsafe {
            catch(|| {
                asm!("msr daifset, #0xf", "msr elr_el1, {code}", "msr spsr_el1, {spsr}", "eret",
                     code = in(reg) self.0, spsr = in(reg) SPSR, in("x0") argument,
                     options(noreturn))
            })
        };
        match ended {
            Err(Abort::Exception(Exception { esr, lr, .. })) => match Syndrome(esr) {
                syndrome if syndrome.class() == Syndrome::SVC => Ok(lr as u64),
                syndrome => Err(syndrome),
            },
            Err(other) => abort(other),
            Ok(()) => unreachable!(),
        }
    }
}
