//! Typed diagnoses: which part is broken, in what way, and the evidence for that.
//!
//! Each kind of cause is a struct whose fields are its evidence. One definition, made with
//! [`causes!`](crate::causes), gives both of its lines in the log:
//!
//! ```
//! use firstlight_protocol::cause::{self, Cause, power::RailLow};
//!
//! let low = Cause::from(RailLow { rail: "vdd", mv: 700, min_mv: 760, max_mv: 840 });
//! assert_eq!(low.to_string(), "rail vdd is low: 700 mV, expected 760 to 840 mV");
//! assert_eq!(
//!     cause::comment("power.voltages", &low).to_string(),
//!     "cause power.voltages part=rail kind=low rail=vdd mv=700 min_mv=760 max_mv=840"
//! );
//! ```

#[macro_use]
mod define;
mod error;
mod logged;
#[cfg(test)]
mod manual;
mod values;
mod writer;

pub mod clock;
pub mod compute;
pub mod cpu;
pub mod ddr;
pub mod harness;
pub mod memory;
pub mod npu;
pub mod pmu;
pub mod power;
pub mod rk3588;

use alloc::string::String;

pub use logged::Logged;
pub use writer::{Describe, Writer, comment, sentence};

/// A cause of any kind. It owns its evidence, so it can be returned as an error or sent between cores.
#[derive(Clone, PartialEq, Eq)]
pub struct Cause {
    /// The part, a space, and the kind.
    name: &'static str,
    /// ` KEY=VALUE` for each field, as the log has it.
    evidence: String,
    sentence: String,
}

impl Cause {
    /// Copies what a definition and its fields describe.
    #[doc(hidden)]
    #[inline(never)]
    pub fn new(definition: &'static str, fields: &[&dyn Describe]) -> Self {
        let (mut sentence, mut evidence) = (String::new(), String::new());
        let mut writer = Writer::new(&mut sentence, &mut evidence);
        writer.expand(definition, fields);
        Self { name: writer.name(), evidence, sentence }
    }

    /// In what way the part is broken, such as `stuck`.
    pub fn kind(&self) -> &'static str {
        self.name.rsplit(' ').next().unwrap_or_default()
    }

    /// Copies anything that describes a cause, such as a driver's error.
    pub fn of(cause: &dyn Describe) -> Self {
        Self::new("\0\0cause\0", &[cause])
    }
}

impl Describe for Cause {
    fn describe(&self, writer: &mut Writer<'_>) {
        writer.replay(self);
    }
}
crate::error_with_cause!(@error Cause);

/// What the macros expand to.
#[doc(hidden)]
pub mod private {
    pub use alloc::boxed::Box;

    pub use super::define::is_word;
    pub use super::error::Provider;
}
