//! Where the tests' instructions go, from the call stacks that the firmware samples.

mod calls;
mod flame;
mod samples;

pub use calls::Calls;
pub use flame::flame_graph;
pub use samples::{Gathered, SampledBoot, Samples};
