//! A register that a hypervisor can emulate, as it does a guest's GIC.
//!
//! A volatile access may compile to an instruction that also changes its base register. The trap of
//! such a one does not describe it, and KVM then gives the guest a bus error.

use core::arch::asm;
use core::cell::UnsafeCell;
use core::marker::PhantomData;

use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::{RegisterLongName, UIntLike};

use crate::config::MAY_BE_A_GUEST;

/// A register of width `T`, with the fields `R`.
#[repr(transparent)]
pub(crate) struct Register<T, R = ()>(UnsafeCell<T>, PhantomData<R>);

/// The width of a register.
pub(crate) trait Width: UIntLike {
    /// # Safety
    ///
    /// A register of this width is mapped at `at`.
    unsafe fn load(at: *mut Self) -> Self;

    /// # Safety
    ///
    /// As for `load`.
    unsafe fn store(self, at: *mut Self);
}

macro_rules! width {
    ($type:ty, $load:literal, $store:literal) => {
        impl Width for $type {
            unsafe fn load(at: *mut Self) -> Self {
                let value;
                // SAFETY: the caller says that the register is there.
                unsafe { asm!($load, out(reg) value, in(reg) at, options(nostack, preserves_flags)) };
                value
            }

            unsafe fn store(self, at: *mut Self) {
                // SAFETY: as in `load`.
                unsafe { asm!($store, in(reg) self, in(reg) at, options(nostack, preserves_flags)) };
            }
        }
    };
}
width!(u8, "ldrb {:w}, [{}]", "strb {:w}, [{}]");
width!(u32, "ldr {:w}, [{}]", "str {:w}, [{}]");
width!(u64, "ldr {:x}, [{}]", "str {:x}, [{}]");

impl<T: Width, R: RegisterLongName> Readable for Register<T, R> {
    type T = T;
    type R = R;

    fn get(&self) -> T {
        let at = self.0.get();
        // SAFETY: it is reached only in a block of registers that is mapped.
        unsafe { if MAY_BE_A_GUEST { T::load(at) } else { at.read_volatile() } }
    }
}

impl<T: Width, R: RegisterLongName> Writeable for Register<T, R> {
    type T = T;
    type R = R;

    fn set(&self, value: T) {
        let at = self.0.get();
        // SAFETY: as in `get`.
        unsafe { if MAY_BE_A_GUEST { value.store(at) } else { at.write_volatile(value) } }
    }
}
