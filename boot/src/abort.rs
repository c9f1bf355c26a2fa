//! The reasons for which running code is abandoned, and their wording in the log.

use core::fmt::{self, Display};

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
pub fn code_address(address: usize) -> impl Display {
    fmt::from_fn(move |f| match layout::text().contains(&address) {
        true => write!(f, "{address:#x} (image+{:#x})", address - layout::text().start),
        false => write!(f, "{address:#x}"),
    })
}

impl Display for Abort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Panic(ref message) => f.write_str(message),
            Self::Overrun { pc } => {
                write!(f, "overrun: still running at its time limit, PC {}", code_address(pc))
            }
            Self::Stopped(place) => place.fmt(f),
            Self::Fiq { pc } => write!(f, "unexpected FIQ, PC {}", code_address(pc)),
            Self::Exception(Exception { esr, far, pc, lr }) => {
                let syndrome = Syndrome(esr);
                let in_guard =
                    usize::try_from(far).is_ok_and(|far| layout::stack_guard().contains(&far));
                if syndrome.has_address() && in_guard {
                    f.write_str("stack overflow: ")?;
                }
                write!(f, "{syndrome}, ESR {esr:#x}, ")?;
                if syndrome.has_address() {
                    write!(f, "FAR {far:#x}, ")?;
                }
                write!(f, "PC {}, LR {}", code_address(pc), code_address(lr))
            }
        }
    }
}
