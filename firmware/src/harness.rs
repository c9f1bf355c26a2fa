//! Runs tests and survives them. It owns the devices and DRAM, and lends them to each test in turn.
//! It knows no chip and no stage: tests and drivers register themselves.

mod benchmark;
mod context;
mod coverage;
mod devices;
mod diagnosis;
mod dram;
mod ecc;
mod instances;
mod integrity;
mod part;
mod profiler;
pub(crate) mod reset;
mod resume;
mod run;
mod services;
mod slot;
mod suite;
mod test;
mod trimmed;
pub(crate) mod uart;
pub(crate) mod watchdog;

pub use context::Context;
use devices::Devices;
pub use part::Part;
pub(crate) use suite::{SpecialTests, Suite, bail_out, refuse};
pub use test::{FIRSTLIGHT_TESTS, Test};
pub(crate) use trimmed::only_called_with;
