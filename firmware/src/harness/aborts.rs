//! Puts an abort into words, and clears what it leaves pending.

use core::fmt::{self, Display};

use firstlight_boot::layout;
use firstlight_boot::recovery::{Abort, Exception, catch};
use firstlight_protocol::syndrome::Syndrome;

use crate::cpu_address;
use crate::pmu::tripwire;

/// An address of code, with the offset at which the ELF has it.
pub fn code(address: usize) -> impl Display {
    fmt::from_fn(move |f| match layout::text().contains(&address) {
        true => write!(f, "{address:#x} (image+{:#x})", address - layout::text().start),
        false => write!(f, "{address:#x}"),
    })
}

pub fn describe(abort: &Abort) -> impl Display {
    fmt::from_fn(move |f| match *abort {
        Abort::Panic(ref message) => f.write_str(message),
        Abort::Overrun { pc } => {
            write!(f, "overrun: still running at its time limit, PC {}", code(pc))
        }
        Abort::Stopped => tripwire::stopped().map_or(Ok(()), |stopped| stopped.fmt(f)),
        Abort::Fiq { pc } => write!(f, "unexpected FIQ, PC {}", code(pc)),
        Abort::Exception(Exception { esr, far, pc, lr }) => {
            let syndrome = Syndrome(esr);
            if syndrome.has_address() && layout::stack_guard().contains(&cpu_address(far)) {
                f.write_str("stack overflow: ")?;
            }
            write!(f, "{syndrome}, ESR {esr:#x}, ")?;
            if syndrome.has_address() {
                write!(f, "FAR {far:#x}, ")?;
            }
            write!(f, "PC {}, LR {}", code(pc), code(lr))
        }
    })
}

/// Takes the SErrors that are pending, so that the next test is not blamed. Returns the last.
pub fn drain() -> Option<Abort> {
    // SAFETY: there is nothing to abandon.
    (0..8).map_while(|_| unsafe { catch(|| ()) }.err()).last()
}
