//! The checked ways in which an operator reaches its tensors and options.
//!
//! Accelerators are signed, so inside the graph a `uint8` is stored less 128. Only the model's own
//! inputs and outputs are not, and an operator gets a signed twin of those.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::{Graph, Source, Tensor};
use firstlight_compiler::{MAX_MODEL_BYTES, MAX_TENSOR_BYTES};
use firstlight_protocol::bundle::{ElementType, Limits, TensorType};
use firstlight_tflite::schema::activation;
use firstlight_tflite::{self as tflite, Model, Operator, Scalar};

use super::Store;

const MAX_RANK: usize = 6;
const HOW_TO_QUANTISE: &str =
    "convert it with a representative data set and TFLITE_BUILTINS_INT8, for full-integer INT8";

/// Types by their names.
pub(super) type Kinds<'k> = &'k [&'k str];
pub(super) const ANY: Kinds<'_> = &["int8", "uint8", "int16", "int32", "int64", "float32"];
pub(super) const QUANTISED: Kinds<'_> = &["int8", "uint8", "int16"];
pub(super) const EIGHT_BITS: Kinds<'_> = &["int8", "uint8"];
pub(super) const INDICES: Kinds<'_> = &["int32", "int64"];

pub(super) const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// An 8-bit tensor as a function of an earlier one.
#[derive(Clone)]
pub(super) struct Derived {
    pub from: usize,
    /// Its byte for each byte of that one.
    pub table: Vec<u8>,
}

/// The graph so far, and the operator that is being added to it.
pub(super) struct Importer<'a> {
    pub graph: Graph<'a>,
    pub model: &'a Model<'a>,
    pub operator: Operator<'a>,
    /// Whether each of the file's tensors is there yet.
    pub ready: Vec<bool>,
    pub store: &'a Store,
    /// How many bytes have gone into the store.
    pub stored: usize,
    /// The signed twin of each `uint8` input or output of the model.
    pub twins: HashMap<usize, usize>,
    pub derived: HashMap<usize, Derived>,
    /// How much state the layers so far keep, and the variable tensors that stand for it.
    pub state_bytes: u32,
    pub variable_tensors: HashSet<usize>,
    /// For each resource variable, its place in the state and the tensor with its first value.
    pub variables: HashMap<usize, (u32, usize)>,
    pub fixed_inputs: HashMap<usize, Vec<u8>>,
}

/// A shape with no length of 0 that the compiler can take.
pub(super) fn checked(
    shape: impl IntoIterator<Item: Into<i64>>,
    element: ElementType,
) -> Result<Vec<u32>> {
    let shape = Vec::from_iter(shape.into_iter().take(MAX_RANK + 1).map(Into::into));
    ensure!(shape.len() <= MAX_RANK, "a tensor has more than {MAX_RANK} axes");
    ensure!(shape.iter().all(|&length| length > 0), "a tensor has the empty shape {shape:?}");
    let bytes = shape.iter().fold(i64::from(element.bytes()), |all, &it| all.saturating_mul(it));
    ensure!(
        bytes <= MAX_TENSOR_BYTES.into(),
        "it is too large: a tensor has more than {} MiB",
        MAX_TENSOR_BYTES >> 20
    );
    shape.into_iter().map(|length| Ok(length.try_into()?)).collect()
}

/// The same type as another kind of `uint8`.
pub(super) fn as_stored(ty: &TensorType, element: ElementType) -> TensorType {
    let zero_point = ty.zero_point.saturating_add(ty.element.offset() - element.offset());
    TensorType { element, zero_point, ..ty.clone() }
}

/// Whatever is wrong with a tensor is found when it is used. A shape that will not do becomes `[0]`.
pub(super) fn tensor_type(source: &tflite::Tensor<'_>) -> TensorType {
    let element = match source.kind {
        "int8" => ElementType::Int8,
        "uint8" => ElementType::Uint8,
        "int16" => ElementType::Int16,
        "int64" => ElementType::Int64,
        "float32" => ElementType::Float32,
        _ => ElementType::Int32,
    };
    let mut ty =
        TensorType::unquantised(element, checked(source.shape, element).unwrap_or(vec![0]));
    if element != ElementType::Float32 && source.scales.len() == 1 {
        let zero_point = source.zeros.iter().next().map_or(Ok(0), i16::try_from);
        (ty.scale, ty.zero_point) = (source.scales.get(0), zero_point.map_or(1 << 20, i32::from));
    }
    if element == ElementType::Uint8 { as_stored(&ty, ElementType::Uint8Less128) } else { ty }
}

/// Converts between the two kinds of `uint8`.
pub(super) fn flipped(bytes: impl IntoIterator<Item = u8>) -> Vec<u8> {
    bytes.into_iter().map(|byte| byte ^ 0x80).collect()
}

/// Limits that are known to be those of an 8-bit type.
pub(super) fn narrow([min, max]: [i32; 2]) -> Result<Limits> {
    Ok(Limits { min: min.try_into()?, max: max.try_into()? })
}

impl<'a> Importer<'a> {
    pub(super) fn new(model: &'a Model<'a>, store: &'a Store) -> Self {
        let mut stored = 0;
        let tensors = Vec::from_iter(model.tensors.iter().map(|source| {
            let mut bytes = source.data;
            // A model with more than this is refused, and its tensors may all share one buffer.
            if source.kind == "uint8" && stored <= MAX_MODEL_BYTES {
                bytes = store.alloc(flipped(bytes.iter().copied()));
                stored += bytes.len();
            }
            let is_empty = source.shape.iter().take(MAX_RANK).any(|it| it == 0);
            let constant = (is_empty || !bytes.is_empty()).then_some(Source::Constant(bytes));
            Tensor { name: source.name, ty: tensor_type(source), source: constant }
        }));
        Self {
            ready: tensors.iter().map(|tensor| tensor.source.is_some()).collect(),
            graph: Graph { tensors, ..Graph::default() },
            model,
            operator: Operator::default(),
            store,
            stored,
            twins: HashMap::new(),
            derived: HashMap::new(),
            state_bytes: 0,
            variable_tensors: HashSet::new(),
            variables: HashMap::new(),
            fixed_inputs: HashMap::new(),
        }
    }

    /// Sets the model's inputs and outputs.
    pub(super) fn set_ends(&mut self, inputs: Vec<usize>, outputs: Vec<usize>) -> Result<()> {
        for (&input, shape) in inputs.iter().zip(&self.model.input_shapes) {
            let Tensor { ty, source, .. } = &mut self.graph.tensors[input];
            ty.shape = checked(shape.iter().copied(), ty.element).context("an input")?;
            source.take_if(|_| self.model.tensors[input].data.is_empty());
            ensure!(
                source.is_none() && !self.graph.inputs.contains(&input),
                "it is damaged: an input is taken"
            );
            self.ready[input] = true;
            self.graph.inputs.push(input);
        }
        for &end in inputs.iter().chain(&outputs) {
            let Tensor { ty, source, .. } = &mut self.graph.tensors[end];
            if ty.element == ElementType::Uint8Less128 && source.is_none() {
                *ty = as_stored(ty, ElementType::Uint8);
            }
        }
        self.graph.outputs = outputs;
        Ok(())
    }

    pub(super) fn ty(&self, tensor: usize) -> &TensorType {
        &self.graph.tensors[tensor].ty
    }

    pub(super) fn shape(&self, tensor: usize) -> Vec<u32> {
        self.ty(tensor).shape.clone()
    }

    pub(super) fn existing(&self, index: Option<i32>) -> Result<usize> {
        let index = index.and_then(|index| usize::try_from(index).ok());
        index
            .filter(|&it| it < self.model.tensors.len())
            .context("it is damaged: a tensor is missing")
    }

    pub(super) fn has_operand(&self, place: usize) -> bool {
        self.operator.inputs.iter().nth(place).is_some_and(|index| index >= 0)
    }

    /// One of the operator's inputs, of any type.
    pub(super) fn operand(&self, place: usize) -> Result<usize> {
        let tensor = self.existing(self.operator.inputs.iter().nth(place))?;
        self.check_plain(tensor)?;
        ensure!(self.ready[tensor], "it is damaged: a tensor is read before it is written");
        Ok(tensor)
    }

    /// The type of one of the operator's inputs, by its name.
    pub(super) fn kind(&self, place: usize) -> Result<&'static str> {
        Ok(self.model.tensors[self.operand(place)?].kind)
    }

    /// Checks that a tensor is an ordinary one, and that its scales are as LiteRT demands.
    fn check_plain(&self, tensor: usize) -> Result<()> {
        let tflite::Tensor { shape, scales, zeros, quantised_axis, unusual, .. } =
            self.model.tensors[tensor];
        if let Some(kind) = unusual {
            bail!("{kind} are not supported");
        } else if scales.is_empty() {
            return Ok(());
        }
        ensure!(zeros.len() == scales.len(), "a tensor has not as many zero points as scales");
        // Old converters gave a bias the axis of its weights.
        let axis =
            usize::try_from(quantised_axis).ok().map(|it| if shape.len() == 1 { 0 } else { it });
        let length = axis.and_then(|axis| shape.iter().nth(axis));
        let fits = |length: i32| scales.len() == 1 || length.try_into() == Ok(scales.len());
        ensure!(
            axis.is_some() && (shape.is_empty() || length.is_some_and(fits)),
            "a tensor's scales do not lie along its quantized_dimension, {quantised_axis}"
        );
        Ok(())
    }

    /// Checks that the file's account of a tensor that the compiler takes is whole.
    pub(super) fn check(&self, tensor: usize, kinds: Kinds<'_>) -> Result<usize> {
        self.check_plain(tensor)?;
        let (source, ty) = (&self.model.tensors[tensor], self.ty(tensor));
        match source.kind {
            kind if kinds.contains(&kind) => {}
            "float32" | "float16" => bail!("it computes in float: {HOW_TO_QUANTISE}"),
            other => bail!("it computes in {other} where it takes {}", kinds.join(" or ")),
        }
        if ty.shape == [0] {
            checked(source.shape, ty.element)?;
            bail!("a tensor is empty");
        }
        let bytes = self.graph.tensors[tensor].constant();
        let is_whole = bytes.is_none_or(|bytes| bytes.len() == ty.bytes() as usize);
        ensure!(is_whole, "it is damaged: a constant is not as large as its shape");
        Ok(tensor)
    }

    /// Checks that one of the file's tensors has one scale and zero point, unless it is a float.
    pub(super) fn check_quantised(&self, tensor: usize) -> Result<usize> {
        let TensorType { element, scale, zero_point, .. } = *self.ty(tensor);
        let [min, max] = element.range().map(|it| it.clamp(i16::MIN.into(), i16::MAX.into()));
        let source = &self.model.tensors[tensor];
        let has_one =
            source.scales.len() == 1 && source.zeros.len() == 1 && scale.is_normal() && scale > 0.0;
        ensure!(
            element == ElementType::Float32 || has_one && (min..=max).contains(&zero_point.into()),
            "a tensor lacks a single scale and zero point"
        );
        let converts = ["QUANTIZE", "DEQUANTIZE", "SOFTMAX"].contains(&&*self.operator.name);
        ensure!(
            element.bytes() == 1 || zero_point == 0 || converts,
            "a tensor of {element} has a zero point"
        );
        Ok(tensor)
    }

    /// An input of one of these types, whatever its scale.
    pub(super) fn input_of(&mut self, place: usize, kinds: Kinds<'_>) -> Result<usize> {
        self.signed(self.check(self.operand(place)?, kinds)?)
    }

    /// A quantised input of one of these types.
    pub(super) fn input(&mut self, place: usize, kinds: Kinds<'_>) -> Result<usize> {
        self.check_quantised(self.check(self.operand(place)?, kinds)?)?;
        self.input_of(place, kinds)
    }

    /// One of the operator's outputs as the file has it, which gets this shape.
    pub(super) fn output_as_stored(
        &mut self,
        place: usize,
        kinds: Kinds<'_>,
        shape: &[impl Into<i64> + Copy],
    ) -> Result<usize> {
        let tensor = self.existing(self.operator.outputs.iter().nth(place))?;
        let is_taken = std::mem::replace(&mut self.ready[tensor], true);
        ensure!(!is_taken, "it is damaged: a tensor is written twice, or in place");
        let ty = &mut self.graph.tensors[tensor].ty;
        ty.shape = checked(shape.iter().copied(), ty.element)?;
        self.check(tensor, kinds)
    }

    /// The same, or its signed twin.
    pub(super) fn output_of(
        &mut self,
        place: usize,
        kinds: Kinds<'_>,
        shape: &[impl Into<i64> + Copy],
    ) -> Result<usize> {
        let tensor = self.output_as_stored(place, kinds, shape)?;
        if self.ty(tensor).element != ElementType::Uint8 {
            return Ok(tensor);
        }
        let twin = self.temporary(as_stored(self.ty(tensor), ElementType::Uint8Less128));
        self.twins.insert(tensor, twin);
        Ok(twin)
    }

    /// The only output, which has the type of `input`, whatever its scale.
    pub(super) fn output_like(
        &mut self,
        input: usize,
        shape: &[impl Into<i64> + Copy],
    ) -> Result<usize> {
        self.output_of(0, &[&self.ty(input).element.to_string()], shape)
    }

    /// The same, quantised.
    pub(super) fn output(
        &mut self,
        input: usize,
        shape: &[impl Into<i64> + Copy],
    ) -> Result<usize> {
        let output = self.output_like(input, shape)?;
        self.check_quantised(self.existing(self.operator.outputs.iter().next())?).map(|_| output)
    }

    /// The values of an input that is known before the model runs.
    pub(super) fn integers(&self, place: usize) -> Result<Vec<i64>> {
        let tensor @ Tensor { ty, .. } = &self.graph.tensors[self.operand(place)?];
        let is_integer = INDICES.contains(&self.kind(place)?);
        let bytes = tensor.constant().filter(|it| is_integer || it.is_empty());
        let bytes =
            bytes.with_context(|| format!("its input {place} has to be constant integers"))?;
        let count = bytes.len() / ty.element.bytes() as usize;
        ensure!(
            count == ty.count() as usize,
            "it is damaged: a constant is not as large as its shape"
        );
        Ok((0..count).map(|index| ty.element.integer(bytes, index)).collect())
    }

    /// The same for an input of `count` lengths.
    pub(super) fn lengths(&self, place: usize, count: usize) -> Result<Vec<u32>> {
        let values = self.integers(place)?;
        ensure!(values.len() == count, "its input {place} has to have {count} values");
        let length = |value: i64| u32::try_from(value).ok().filter(|&it| it <= MAX_TENSOR_BYTES);
        let lengths = values.into_iter().map(length).collect::<Option<_>>();
        lengths.with_context(|| {
            format!("its input {place} has a value that is negative, or too large")
        })
    }

    /// A field of the operator's options.
    pub(super) fn option<T: Scalar>(&self, field: u16, default: T) -> Result<T> {
        Ok(self.operator.option(field, default)?)
    }

    pub(super) fn flag(&self, field: u16) -> Result<bool> {
        Ok(self.option::<u8>(field, 0)? != 0)
    }

    /// The elements of `output` that are nearest to these real numbers.
    pub(super) fn nearest(&self, reals: [f32; 2], output: usize) -> [i32; 2] {
        let TensorType { element, scale, zero_point, .. } = *self.ty(output);
        let [min, max] = element.range().map(|it| it as f64);
        #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
        reals.map(|real| {
            (f64::from((real / scale).round()) + f64::from(zero_point)).clamp(min, max) as i32
        })
    }

    /// The lowest and the highest value of `output` after the activation in the option `field`.
    pub(super) fn limits(&self, field: u16, output: usize) -> Result<[i32; 2]> {
        let reals = match self.option(field, activation::NONE)? {
            activation::NONE => UNLIMITED,
            activation::RELU => [0.0, f32::INFINITY],
            activation::RELU_N1_TO_1 => [-1.0, 1.0],
            activation::RELU6 => [0.0, 6.0],
            _ => bail!("only RELU, RELU6 and RELU_N1_TO_1 can be fused activations"),
        };
        Ok(self.nearest(reals, output))
    }

    /// Checks one of the model's inputs or outputs.
    pub(super) fn check_input_or_output(&self, tensor: usize) -> Result<usize> {
        let kind = self.model.tensors[tensor].kind;
        ensure!(ANY.contains(&kind), "an input or output is {kind}, not {}", ANY.join(" or "));
        let is_constant = self.graph.tensors[tensor].constant().is_some();
        ensure!(self.ready[tensor] && !is_constant, "an output does not come from the inputs");
        self.check(tensor, ANY)
    }
}
