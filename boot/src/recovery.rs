//! Getting control back from code that faults, panics or overruns. No destructors run.

use core::arch::{asm, naked_asm};
use core::fmt::Write;
use core::mem::{MaybeUninit, offset_of};
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicBool, Ordering};

use aarch64_cpu::registers::{Readable, TPIDR_EL1, Writeable};

use crate::abort::Abort;
use crate::config::PANIC_MESSAGES;
use crate::hooks::FIRSTLIGHT_HOOKS;
use crate::masks::{mask_all, park, without_interrupts};

/// What a call has to preserve.
#[repr(C)]
struct Registers {
    x19_to_x30: [u64; 12],
    d8_to_d15: [u64; 8],
    sp: u64,
    exception_sp: u64,
    daif: u64,
    fpcr: u64,
}

/// Where an abort returns to. TPIDR_EL1 points to the innermost one of this core.
struct RecoveryPoint {
    registers: MaybeUninit<Registers>,
    abort: Option<Abort>,
}

/// Saves the caller's registers and calls `work(argument)`.
#[unsafe(naked)]
unsafe extern "C" fn enter(
    argument: *mut (),
    work: unsafe extern "C" fn(*mut ()),
    saved: *mut Registers,
) {
    naked_asm!(
        ".irp n, 19,20,21,22,23,24,25,26,27,28,29,30",
        "str x\\n, [x2, #{x} + 8 * (\\n - 19)]",
        ".endr",
        ".irp n, 8,9,10,11,12,13,14,15",
        "str d\\n, [x2, #{d} + 8 * (\\n - 8)]",
        ".endr",
        "mov x3, sp",
        "str x3, [x2, #{sp}]",
        "msr spsel, #1",
        "mov x3, sp",
        "msr spsel, #0",
        "str x3, [x2, #{exception_sp}]",
        "mrs x3, daif",
        "str x3, [x2, #{daif}]",
        "mrs x3, fpcr",
        "str x3, [x2, #{fpcr}]",
        "br x1",
        x = const offset_of!(Registers, x19_to_x30),
        d = const offset_of!(Registers, d8_to_d15),
        sp = const offset_of!(Registers, sp),
        exception_sp = const offset_of!(Registers, exception_sp),
        daif = const offset_of!(Registers, daif),
        fpcr = const offset_of!(Registers, fpcr),
    )
}

/// Returns from the `enter` that saved these registers, and empties the exception stack.
#[unsafe(naked)]
unsafe extern "C" fn leave(saved: *const Registers) -> ! {
    naked_asm!(
        "ldr x3, [x0, #{exception_sp}]",
        "msr spsel, #1",
        "mov sp, x3",
        "msr spsel, #0",
        ".irp n, 19,20,21,22,23,24,25,26,27,28,29,30",
        "ldr x\\n, [x0, #{x} + 8 * (\\n - 19)]",
        ".endr",
        ".irp n, 8,9,10,11,12,13,14,15",
        "ldr d\\n, [x0, #{d} + 8 * (\\n - 8)]",
        ".endr",
        "ldr x3, [x0, #{sp}]",
        "mov sp, x3",
        "ldr x3, [x0, #{fpcr}]",
        "msr fpcr, x3",
        "ldr x3, [x0, #{daif}]",
        "msr daif, x3",
        "ret",
        x = const offset_of!(Registers, x19_to_x30),
        d = const offset_of!(Registers, d8_to_d15),
        sp = const offset_of!(Registers, sp),
        exception_sp = const offset_of!(Registers, exception_sp),
        daif = const offset_of!(Registers, daif),
        fpcr = const offset_of!(Registers, fpcr),
    )
}

/// Runs `work` with interrupts and SErrors unmasked, and returns its result or why it was abandoned.
/// An SError that `work` caused is taken before it counts as finished.
///
/// # Safety
///
/// An abort skips the destructors in `work`, and leaves what it was changing half changed. The
/// caller must not rely on either. It must not be an exception handler.
#[expect(clippy::result_large_err, reason = "the heap may be what failed")]
pub unsafe fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Abort> {
    unsafe extern "C" fn call(argument: *mut ()) {
        // SAFETY: `catch` passes a pointer to its own `&mut dyn FnMut()`.
        let work = unsafe { &mut *argument.cast::<&mut dyn FnMut()>() };
        without_interrupts(|| {
            // SAFETY: there is a recovery point for whatever comes, and the masks are put back afterwards.
            unsafe { asm!("msr daifclr, #0b0111", options(nostack, preserves_flags)) };
            work();
            // SAFETY: barriers only. They let every access complete, and its error be taken.
            unsafe { asm!("dsb sy", "isb", options(nostack, preserves_flags)) };
        });
    }

    let (mut work, mut result) = (Some(work), None);
    let mut once: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
    let mut point = RecoveryPoint { registers: MaybeUninit::uninit(), abort: None };
    let here = &raw mut point;
    without_interrupts(|| {
        let outer = TPIDR_EL1.get();
        TPIDR_EL1.set(here.expose_provenance() as u64);
        // SAFETY: `enter` returns exactly once, by itself or through `leave`, as a C function does.
        unsafe { enter((&raw mut once).cast(), call, (*here).registers.as_mut_ptr()) };
        TPIDR_EL1.set(outer);
    });
    match point.abort {
        Some(abort) => Err(abort),
        None => Ok(result.expect("work that was not abandoned has finished")),
    }
}

/// Takes the SErrors that are pending, so that the next test is not blamed. Returns the last.
pub fn take_pending_serrors() -> Option<Abort> {
    // SAFETY: there is nothing to abandon.
    (0..8).map_while(|_| unsafe { catch(|| ()) }.err()).last()
}

/// Abandons the running code, and returns from the innermost [`catch`].
pub fn abort(why: Abort) -> ! {
    mask_all();
    let address = usize::try_from(TPIDR_EL1.get()).unwrap_or_default();
    // SAFETY: TPIDR_EL1 is 0, or points to the recovery point of a `catch` that has not returned.
    let Some(point) =
        (unsafe { core::ptr::with_exposed_provenance_mut::<RecoveryPoint>(address).as_mut() })
    else {
        // A second fault must not start the report again. The MMU may be off, so this is no swap.
        static REPORTING: AtomicBool = AtomicBool::new(false);
        if !REPORTING.load(Ordering::Relaxed) {
            REPORTING.store(true, Ordering::Relaxed);
            (FIRSTLIGHT_HOOKS.fatal)(&why);
        }
        park()
    };
    point.abort = Some(why);
    // SAFETY: `enter` saved the registers before anything could abort.
    unsafe { leave(point.registers.as_ptr()) }
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    struct Truncating(heapless::String<256>);
    impl Write for Truncating {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            text.chars().try_for_each(|c| self.0.push(c)).map_err(|_| core::fmt::Error)
        }
    }
    let mut message = Truncating(heapless::String::new());
    // An error means only that the message is cut short.
    let _ = match (PANIC_MESSAGES, info.location()) {
        (true, _) => write!(message, "{info}"),
        (false, Some(place)) => write!(message, "panicked at {place}"),
        (false, None) => message.write_str("panicked"),
    };
    abort(Abort::Panic(message.0))
}
