//! The reasons for which running code is abandoned, and their causes in the log.

use core::fmt::Display;

use firstlight_protocol::cause::harness::{self as cause, CodeAddress};
use firstlight_protocol::cause::{Describe, Writer};
use firstlight_protocol::syndrome::Syndrome;

use crate::layout;

/// A synchronous exception or an SError.
#[derive(Clone, Copy, Debug)]
pub struct Exception {
    /// The syndrome.
    pub esr: u64,
    /// The address at fault, where the syndrome says that there is one.
    pub far: u64,
    /// Where it was taken.
    pub pc: usize,
    /// The link register there.
    pub lr: usize,
}

/// Why code was abandoned.
#[expect(clippy::large_enum_variant, reason = "the heap may be what failed")]
pub enum Abort {
    /// It took an exception.
    Exception(Exception),
    /// It panicked, with this message.
    Panic(heapless::String<256>),
    /// It ran past its deadline.
    Overrun {
        /// Where it was then.
        pc: usize,
    },
    /// It has run as many instructions as it was given. This says where it was then.
    Stopped(&'static (dyn Display + Sync)),
    /// An FIQ came. Nothing here asks for one.
    Fiq {
        /// Where it was taken.
        pc: usize,
    },
}

/// An address of code, with the offset at which the ELF file has it.
pub fn code_address(address: usize) -> CodeAddress {
    let text = layout::text();
    CodeAddress { address, offset: text.contains(&address).then(|| address - text.start) }
}

impl Describe for Abort {
    fn describe(&self, writer: &mut Writer<'_>) {
        match *self {
            Self::Panic(ref message) => cause::Panic { message }.describe(writer),
            Self::Overrun { pc } => cause::Overrun { pc: code_address(pc) }.describe(writer),
            Self::Stopped(place) => cause::StoppedOnRequest { place }.describe(writer),
            Self::Fiq { pc } => cause::UnexpectedFiq { pc: code_address(pc) }.describe(writer),
            Self::Exception(Exception { esr, far, pc, lr }) => {
                let syndrome = Syndrome(esr);
                let state = &cause::ExceptionState {
                    syndrome: &syndrome,
                    esr,
                    far: syndrome.has_address().then_some(cause::FaultAddress { far }),
                    pc: code_address(pc),
                    lr: code_address(lr),
                };
                let in_guard =
                    usize::try_from(far).is_ok_and(|far| layout::stack_guard().contains(&far));
                if syndrome.has_address() && in_guard {
                    cause::StackOverflow { state }.describe(writer);
                } else if syndrome.is_bus_error() {
                    cause::BusError { state }.describe(writer);
                } else if syndrome.class() == Syndrome::SERROR {
                    cause::SError { state }.describe(writer);
                } else {
                    cause::Exception { state }.describe(writer);
                }
            }
        }
    }
}
firstlight_protocol::error_with_cause!(Abort);
