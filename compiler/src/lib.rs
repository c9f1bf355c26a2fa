//! The compiler for firstlight's NPU. It takes a [`graph::Graph`] of operators, and has two front
//! ends: [`Graph::compile`](graph::Graph::compile) for a whole model, and [`Operator::compile`]
//! for a graph of one node whose operands arrive at run time.
//!
//! A graph goes through these modules in turn:
//!
//! 1. `fuse` merges nodes that only move bytes into their neighbours.
//! 2. `memory` gives each tensor a place in SRAM or DDR.
//! 3. `weights` cuts each convolution's weights into pieces that fit a section of SRAM.
//! 4. `codegen` cuts each node into tiles, and emits their instructions.
//! 5. `program` adds the events that order those instructions between the NPU's engines.

#![no_std]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

extern crate alloc;

pub mod cases;
mod codegen;
mod constants;
mod error;
mod fuse;
pub mod graph;
mod memory;
mod model;
mod operator;
mod program;
mod sram;
mod tile;
mod weights;
mod window;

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
