//! What a driver's file needs: the traits and their types, waits, interrupts, DMA, and the
//! `tock-registers` and `defmt` that the library was built with. Its crate needs no other dependency.

#[doc(no_inline)]
pub use alloc::{boxed::Box, format, rc::Rc, vec::Vec};
#[doc(no_inline)]
pub use core::ops::Range;

#[doc(no_inline)]
pub use defmt;
#[doc(no_inline)]
pub use tock_registers::{
    fields::{Field, FieldValue},
    interfaces::{ReadWriteable, Readable, Writeable},
    register_bitfields, register_structs,
    registers::{ReadOnly, ReadWrite, WriteOnly},
};

#[doc(no_inline)]
pub use crate::{
    causes,
    dma::{DeviceAddress, Loan},
    ensure,
    hal::*,
    interrupts::Listener,
    register_driver,
    time::{Duration, wait_for, wait_until},
};

/// One bit, set, of a register that has one for each rail, domain or the like. It is for `modify` and
/// [`wait_for`]. Panics from 32 up.
pub fn bit(number: usize) -> FieldValue<u32, ()> {
    assert!(number < 32, "a register has no such bit");
    Field::<u32, ()>::new(1, number).val(1)
}
