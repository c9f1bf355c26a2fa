//! Runs a quantised `.tflite` model operator by operator, with the results of LiteRT 2.4.1's reference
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
mod sixteen_bits;
mod value;

use alloc::borrow::Cow;
use alloc::vec;
use alloc::vec::Vec;
use core::cell::Cell;

use firstlight_tflite::{MAX_OPERANDS, Model};

use self::call::{Call, Operand};
pub use self::value::State;
use self::value::Value;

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
    #[error("an index is out of range")]
    Index,
    #[error("it divides by zero, or takes the root of a negative number")]
    Undefined,
}

type Result<T, E = Reason> = core::result::Result<T, E>;

fn require(condition: bool, otherwise: Reason) -> Result<()> {
    condition.then_some(()).ok_or(otherwise)
}

/// The functions behind LOGISTIC, TANH, GELU and the like. LiteRT takes them from the host's C library, and
/// libraries differ in the last bit, which now and then changes a result.
#[derive(Clone, Copy)]
pub struct Math {
    /// `expf`
    pub exp: fn(f32) -> f32,
    /// `tanhf`
    pub tanh: fn(f32) -> f32,
    /// `logf`
    pub log: fn(f32) -> f32,
    /// `expm1f`
    pub exp_minus_one: fn(f32) -> f32,
}

impl Math {
    /// For a machine without a C library.
    pub const PORTABLE: Self =
        Self { exp: libm::expf, tanh: libm::tanhf, log: libm::logf, exp_minus_one: libm::expm1f };
}

/// A tensor that an operator has computed, or an input of the model.
pub struct Computed<'a> {
    /// Its number in the model.
    pub tensor: usize,
    /// Its shape.
    pub shape: &'a [usize],
    /// Its elements, little-endian and row-major.
    pub bytes: &'a [u8],
    /// The operator's place in the model, if one of its values overflowed 32 bits. The value then
    /// wrapped around, as it does in LiteRT.
    pub overflow: Option<usize>,
}

/// The tensors that have been written, and are still needed.
struct Memory<'a> {
    model: &'a Model<'a>,
    values: Vec<Option<Value<'a>>>,
}

/// The tensors of a list that exist.
fn numbers(model: &Model<'_>, list: impl IntoIterator<Item = i32>) -> Vec<usize> {
    let list = list.into_iter().take(MAX_OPERANDS).filter_map(|it| usize::try_from(it).ok());
    list.filter(|&it| it < model.tensors.len()).collect()
}

impl<'a> Memory<'a> {
    fn fill(
        &mut self,
        tensor: usize,
        shape: impl IntoIterator<Item = i32>,
        bytes: &'a [u8],
    ) -> Result<()> {
        let shape = shape::checked(shape)?;
        self.values[tensor] = Some(Value { shape, bytes: Cow::Borrowed(bytes) });
        Ok(())
    }

    /// An input, unless it is left out, or is state.
    fn operand(&self, tensor: i32) -> Result<Option<Operand<'_>>> {
        let Ok(tensor) = usize::try_from(tensor) else { return Ok(None) };
        let source = self.model.tensors.get(tensor).ok_or(Reason::Missing)?;
        if source.is_variable || source.kind == "resource" {
            return Ok(None);
        }
        Operand::new(source, self.values[tensor].as_ref().ok_or(Reason::Missing)?).map(Some)
    }

    /// Runs an operator, and returns whether it overflowed.
    fn step(&mut self, layer: usize, math: Math, state: &State) -> Result<bool> {
        let (model, operator) = (self.model, &self.model.operators[layer]);
        let is_plain = operator.inputs.len() <= MAX_OPERANDS && operator.unknown_option.is_none();
        require(is_plain, Reason::Unsupported)?;
        for input in numbers(model, operator.inputs) {
            let tensor = &model.tensors[input];
            let is_empty = tensor.shape.iter().take(shape::MAX_RANK).any(|length| length == 0);
            if self.values[input].is_none() && (is_empty || !tensor.data.is_empty()) {
                self.fill(input, tensor.shape, tensor.data)?;
            }
        }
        let outputs = numbers(model, operator.outputs);
        require(outputs.len() == operator.outputs.len(), Reason::Missing)?;
        let inputs = operator.inputs.iter().map(|it| self.operand(it)).collect::<Result<_>>()?;
        // An operator without an output never looks at this one.
        let output = model.tensors.get(outputs.first().copied().unwrap_or(0));
        let (output, overflowed) = (output.ok_or(Reason::Missing)?, Cell::new(false));
        let call = Call { model, operator, inputs, output, math, state, overflowed };
        let (values, overflowed) = (operators::run(&call)?, call.overflowed.get());
        for (output, value) in outputs.into_iter().zip(values) {
            self.values[output] = Some(value);
        }
        Ok(overflowed)
    }

    fn computed(&self, tensor: usize, overflow: Option<usize>) -> Option<Computed<'_>> {
        let Value { shape, bytes } = self.values[tensor].as_ref()?;
        Some(Computed { tensor, shape, bytes, overflow })
    }
}

/// Runs the model once, on the bytes of each of its inputs, and returns those of each output.
/// `observe` is shown the inputs, and every operator's results.
pub fn run(
    model: &Model<'_>,
    inputs: &[&[u8]],
    math: Math,
    state: &mut State,
    mut observe: impl FnMut(Computed<'_>),
) -> Result<Vec<Vec<u8>>, Error> {
    let mut memory = Memory { model, values: vec![None; model.tensors.len()] };
    require(inputs.len() == model.inputs.len(), Reason::Missing).map_err(Error::InputsOrOutputs)?;
    let given = numbers(model, model.inputs.clone()).into_iter().zip(&model.input_shapes);
    for ((tensor, shape), bytes) in given.zip(inputs) {
        memory.fill(tensor, shape.clone(), bytes).map_err(Error::InputsOrOutputs)?;
        memory.computed(tensor, None).map(&mut observe);
    }
    let mut last_reader = vec![0; model.tensors.len()];
    for (layer, operator) in model.operators.iter().enumerate() {
        numbers(model, operator.inputs).into_iter().for_each(|it| last_reader[it] = layer);
    }
    numbers(model, model.outputs.clone()).into_iter().for_each(|it| last_reader[it] = usize::MAX);

    for (number, operator) in model.operators.iter().enumerate().filter(|(_, it)| !it.is_cut) {
        let overflowed =
            memory.step(number, math, state).map_err(|why| Error::Layer(number, why))?;
        let outputs = numbers(model, operator.outputs);
        let overflow = overflowed.then_some(number);
        outputs.iter().filter_map(|&it| memory.computed(it, overflow)).for_each(&mut observe);
        for tensor in numbers(model, operator.inputs).into_iter().chain(outputs) {
            memory.values[tensor].take_if(|_| last_reader[tensor] <= number);
        }
    }
    let bytes = |&tensor: &i32| Ok(memory.operand(tensor)?.ok_or(Reason::Missing)?.bytes.to_vec());
    model.outputs.iter().map(bytes).collect::<Result<_>>().map_err(Error::InputsOrOutputs)
}
