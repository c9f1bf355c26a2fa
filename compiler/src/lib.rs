//! The compiler for firstlight's NPU. It takes a [`graph::Graph`] of operators, and has two front
//! ends: [`Graph::compile`](graph::Graph::compile) for a whole model, and [`Operator::compile`]
//! for a graph of one node whose operands arrive at run time.
//!
//! A graph goes through these modules in turn:
//!
//! 1. `task` decides which nodes the NPU has instructions for.
//! 2. `fuse` gathers nodes into groups, each of which becomes one program.
//! 3. `memory` gives each tensor that passes between groups a place in SRAM or DDR.
//! 4. `weights` cuts each convolution's weights into pieces that fit a section of SRAM.
//! 5. `codegen` cuts each group into tiles, as `estimate` ranks best, and emits their instructions.
//! 6. `program` adds the events that order those instructions between the NPU's engines.

#![no_std]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

extern crate alloc;

pub mod cases;
mod codegen;
mod constants;
mod error;
mod estimate;
mod fuse;
pub mod graph;
mod memory;
mod model;
mod operator;
mod program;
mod sram;
mod task;
mod tile;
mod weights;
mod window;

pub use codegen::search::{Choice, Choose, Tiling};
pub use error::{Budget, Error, MAX_MODEL_BYTES, MAX_TENSOR_BYTES, ModelError};
pub use graph::ops::{Add, Layout, Pool, Scale};
pub use memory::arena::ArenaLayout;
pub use model::CompiledModel;
pub use operator::convolution::{
    Convolution, Kind, Output, depthwise_weights, product_capabilities,
};
pub use operator::{CHANNELS, INPUT, OUTPUT, Operator, SECOND};
pub use program::Program;
pub use window::Axis;
