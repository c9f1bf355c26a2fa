//! The sections whose contents are structured, and their encoding.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::{ExecutionPlan, TensorType};

/// A model in one of its two forms, with its data.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type's description names them")]
pub struct ModelTest<'a, Model> {
    pub model: Model,
    #[serde(borrow)]
    pub data: ModelData<'a>,
}

/// A model that has been compiled for our NPU.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Programs<'a> {
    /// The model's steps and tensors.
    pub plan: ExecutionPlan,
    /// Its instructions.
    #[serde(borrow)]
    pub code: &'a Bytes,
    /// Its weights, parameters and tables.
    #[serde(borrow)]
    pub constants: &'a Bytes,
}

/// The inputs to run a model on, and the results to hold it to. A tensor's bytes are those of every
/// run, one after another.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelData<'a> {
    /// How many times it runs.
    pub runs: usize,
    /// Whether its outputs go into the log.
    pub logs_outputs: bool,
    /// For each of its inputs.
    #[serde(borrow)]
    pub inputs: Vec<&'a Bytes>,
    /// The layers to compare, in the model's order. The plan preserves each of them.
    #[serde(borrow)]
    pub expected: Vec<ExpectedLayer<'a>>,
    /// For each output or for none, what the float model gives, as `f32`.
    #[serde(borrow)]
    pub reference: Vec<&'a Bytes>,
    /// For each row of the first output or for none, the right class, as `u32`.
    pub labels: &'a Bytes,
}

impl ModelData<'_> {
    /// The numbers of the layers to compare.
    pub fn compared_layers(&self) -> Vec<usize> {
        self.expected.iter().map(|it| it.layer).collect()
    }
}

/// What a layer of a model has to give.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ExpectedLayer<'a> {
    /// The layer's number.
    pub layer: usize,
    /// Its output.
    #[serde(borrow)]
    pub bytes: &'a Bytes,
}

/// What an output of a hand-written program has to be.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ExpectedOutput<'a> {
    /// Its type.
    pub ty: TensorType,
    /// Its elements.
    #[serde(borrow)]
    pub bytes: &'a Bytes,
}

/// The contents of a section, in Postcard's encoding.
pub trait Payload<'a>: Serialize + Deserialize<'a> {
    /// The section's bytes.
    fn encode(&self) -> Result<Vec<u8>, postcard::Error> {
        postcard::to_allocvec(self)
    }

    /// Reads a section, and borrows its bulk data.
    fn decode(bytes: &'a [u8]) -> Result<Self, postcard::Error> {
        postcard::from_bytes(bytes)
    }
}

impl<'a, Model: Serialize + Deserialize<'a>> Payload<'a> for ModelTest<'a, Model> {}
impl<'a> Payload<'a> for ExpectedOutput<'a> {}
