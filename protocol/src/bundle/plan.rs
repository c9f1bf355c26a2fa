//! A compiled model: the steps that the firmware takes for one input, and where its tensors are.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use super::{CpuOp, TensorType};

/// The NPU's region with a model's weights, tables and constant tensors.
pub const CONSTANTS: u32 = 0;
/// The NPU's region with the tensors that are not constant, and not in SRAM.
pub const ARENA: u32 = 1;
/// No step writes this many bytes on each side of a model's output.
pub const GUARD: u32 = 64;

/// A compiled model, without its instructions and its constants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExecutionPlan {
    /// The size of the [`ARENA`].
    pub arena_bytes: u32,
    /// Where a run's inputs go.
    pub inputs: Vec<DdrTensor>,
    /// Where its outputs are.
    pub outputs: Vec<DdrTensor>,
    /// In the model's order.
    pub layers: Vec<Layer>,
    /// In the order that they run, with SRAM kept from one to the next.
    pub steps: Vec<Step>,
}

/// A tensor that the CPU can reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DdrTensor {
    /// [`CONSTANTS`] or [`ARENA`].
    pub region: u32,
    /// Where it starts in that region.
    pub offset: u32,
    /// Its type.
    pub ty: TensorType,
}

impl DdrTensor {
    /// Its bytes in its region.
    pub fn range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.ty.bytes() as usize
    }
}

/// One of the model's operators, as reports describe it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    /// Its kind, such as `CONV_2D`.
    pub operator: String,
    /// The name of its output.
    pub name: String,
    /// The multiply-accumulates that its definition has.
    pub macs: u64,
    /// The bytes of its weights, inputs and output, if it runs on the NPU.
    pub bytes: u64,
    /// The cycles for which the vector engine pads or rearranges tensors, in steps that also compute.
    pub layout_cycles: u64,
    /// Where its output is at the end of a run, if it was compiled to be preserved for comparison.
    pub preserved: Option<DdrTensor>,
}

/// One job of the NPU, or one operator on the CPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The number of its layer.
    pub layer: usize,
    /// Whether it counts in the layer's figures. It does not if it only preserves the layer's output.
    pub counted: bool,
    /// Whether it only pads or rearranges tensors.
    pub rearranges: bool,
    /// What it does.
    pub work: Work,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Runs this range of the model's instructions as a job.
    Npu(Range<usize>),
    /// Computes `output` from `inputs` by `op`.
    #[expect(missing_docs, reason = "the variant's description names them")]
    Cpu { op: CpuOp, inputs: Vec<DdrTensor>, output: DdrTensor },
}
