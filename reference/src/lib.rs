//! Runs an INT8 `.tflite` model operator by operator, with the results of LiteRT 2.4.1's reference
//! kernels. It is what a board's results are held to, so it takes nothing from the importer, the compiler,
//! the CPU's layers or the emulator: it reads each operator's options and works out each shape by itself.
//!
//! It needs only an allocator, and so builds for the firmware too.

#![no_std]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

extern crate alloc;

mod call;
mod fixed_point;
mod operators;
mod shape;

use alloc::borrow::Cow;
use alloc::vec;
use alloc::vec::Vec;
use core::cell::Cell;

use firstlight_tflite::{MAX_OPERANDS, Model, Vector};

use self::call::{Call, Operand, Value};

/// Why a model cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The inputs are not the model's, or an output is never written.
    #[error("the model's inputs or outputs: {0}")]
    InputsOrOutputs(Reason),
    /// The operator at this place in the model cannot run.
    #[error("layer {0}: {1}")]
    Layer(usize, Reason),
}

/// What is wrong with an operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Reason {
    #[error(transparent)]
    File(#[from] firstlight_tflite::Error),
    #[error("the operator, or one of its options, is not supported")]
    Unsupported,
    #[error("a tensor is missing, or is read before it is written")]
    Missing,
    #[error("a tensor's type or quantisation does not suit the operator")]
    Type,
    #[error("a shape is too large, or does not suit the operator")]
    Shape,
}

type Result<T, E = Reason> = core::result::Result<T, E>;

fn require(condition: bool, otherwise: Reason) -> Result<()> {
    condition.then_some(()).ok_or(otherwise)
}

/// The functions behind LOGISTIC and TANH. LiteRT takes them from the host's C library, and
/// libraries differ in the last bit, which now and then changes a result.
#[derive(Clone, Copy)]
pub struct Math {
    /// `expf`
    pub exp: fn(f32) -> f32,
    /// `tanhf`
    pub tanh: fn(f32) -> f32,
}

impl Math {
    /// For a machine without a C library.
    pub const PORTABLE: Self = Self { exp: libm::expf, tanh: libm::tanhf };
}

/// The result of one operator.
pub struct Layer<'a> {
    /// The operator's place in the model, from 0.
    pub number: usize,
    /// The shape of its output.
    pub shape: &'a [usize],
    /// Its output, little-endian and row-major.
    pub bytes: &'a [u8],
    /// Whether a value overflowed 32 bits. It then wrapped around, as it does in LiteRT.
    pub overflowed: bool,
}

/// The tensors that have been written, and are still needed.
struct Memory<'a> {
    model: &'a Model<'a>,
    values: Vec<Option<Value<'a>>>,
}

/// The tensors of a list that exist.
fn numbers<'a>(model: &Model<'_>, list: Vector<'a, i32>) -> impl Iterator<Item = usize> + use<'a> {
    let count = model.tensors.len();
    let list = list.iter().take(MAX_OPERANDS);
    list.filter_map(|it| usize::try_from(it).ok()).filter(move |&it| it < count)
}

impl<'a> Memory<'a> {
    /// Gives a tensor these bytes, in the shape that the file says.
    fn fill(&mut self, tensor: usize, bytes: &'a [u8]) -> Result<()> {
        let shape = shape::checked(self.model.tensors[tensor].shape.iter().map(i64::from))?;
        self.values[tensor] = Some(Value { shape, bytes: Cow::Borrowed(bytes) });
        Ok(())
    }

    fn operand(&self, tensor: i32) -> Result<Operand<'_>> {
        let tensor = usize::try_from(tensor).map_err(|_| Reason::Missing)?;
        let value = self.values.get(tensor).and_then(Option::as_ref).ok_or(Reason::Missing)?;
        Operand::new(&self.model.tensors[tensor], value)
    }

    /// Runs an operator, and returns its output's number and whether it overflowed.
    fn step(&mut self, layer: usize, math: Math) -> Result<(usize, bool)> {
        let (model, operator) = (self.model, &self.model.operators[layer]);
        let is_plain = operator.outputs.len() == 1 && operator.inputs.len() <= MAX_OPERANDS;
        require(is_plain && operator.unknown_option.is_none(), Reason::Unsupported)?;
        for input in numbers(model, operator.inputs) {
            let tensor = &model.tensors[input];
            let is_empty = tensor.shape.iter().take(shape::MAX_RANK).any(|length| length == 0);
            if self.values[input].is_none() && (is_empty || !tensor.data.is_empty()) {
                self.fill(input, tensor.data)?;
            }
        }
        let output = numbers(model, operator.outputs).next().ok_or(Reason::Missing)?;
        let inputs =
            operator.inputs.iter().map(|it| (it >= 0).then(|| self.operand(it)).transpose());
        let call = Call {
            operator,
            inputs: inputs.collect::<Result<_>>()?,
            output: &model.tensors[output],
            math,
            overflowed: Cell::new(false),
        };
        let (value, overflowed) = (operators::run(&call)?, call.overflowed.get());
        self.values[output] = Some(value);
        Ok((output, overflowed))
    }
}

/// Runs the model once, on the bytes of each of its inputs, and returns those of each output.
/// `observe` is shown every operator's result.
pub fn run(
    model: &Model<'_>,
    inputs: &[&[u8]],
    math: Math,
    mut observe: impl FnMut(Layer<'_>),
) -> Result<Vec<Vec<u8>>, Error> {
    let mut memory = Memory { model, values: vec![None; model.tensors.len()] };
    require(inputs.len() == model.inputs.len(), Reason::Missing).map_err(Error::InputsOrOutputs)?;
    for (tensor, bytes) in numbers(model, model.inputs).zip(inputs) {
        memory.fill(tensor, bytes).map_err(Error::InputsOrOutputs)?;
    }
    let mut last_reader = vec![0; model.tensors.len()];
    for (layer, operator) in model.operators.iter().enumerate() {
        numbers(model, operator.inputs).for_each(|tensor| last_reader[tensor] = layer);
    }
    numbers(model, model.outputs).for_each(|tensor| last_reader[tensor] = usize::MAX);

    for (number, operator) in model.operators.iter().enumerate() {
        let (output, overflowed) =
            memory.step(number, math).map_err(|why| Error::Layer(number, why))?;
        if let Some(Value { shape, bytes }) = &memory.values[output] {
            observe(Layer { number, shape, bytes, overflowed });
        }
        for tensor in numbers(model, operator.inputs).chain([output]) {
            memory.values[tensor].take_if(|_| last_reader[tensor] <= number);
        }
    }
    let outputs = model.outputs.iter().map(|tensor| Ok(memory.operand(tensor)?.bytes.to_vec()));
    outputs.collect::<Result<_>>().map_err(Error::InputsOrOutputs)
}
