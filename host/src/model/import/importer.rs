//! The graph as it grows, and the checked ways in which an operator reaches its tensors and options.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::MAX_TENSOR_BYTES;
use firstlight_compiler::graph::{Graph, Node, Op, Tensor};
use firstlight_protocol::bundle::{ElementType, Limits, TensorType};
use firstlight_tflite::schema::activation;
use firstlight_tflite::{self as tflite, Operator, Scalar, Vector};

use super::MAX_RANK;
use super::arithmetic::to_int8;

const HOW_TO_QUANTISE: &str =
    "convert it with a representative data set and TFLITE_BUILTINS_INT8, for full-integer INT8";

/// The graph so far, and the operator that is being added to it.
pub(crate) struct Importer<'a> {
    pub graph: Graph<'a>,
    /// The file's tensors, which are the graph's first.
    pub sources: Vec<tflite::Tensor<'a>>,
    /// Whether each is there yet.
    pub ready: Vec<bool>,
    /// Those that were computed from shapes.
    pub integers: HashMap<usize, Vec<i64>>,
    pub operator: Operator<'a>,
}

/// A shape with no length of 0 that the compiler can take.
pub(crate) fn checked(
    shape: impl IntoIterator<Item = i64>,
    element: ElementType,
) -> Result<Vec<u32>> {
    let shape = Vec::from_iter(shape.into_iter().take(MAX_RANK + 1));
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

/// Whatever is wrong with a tensor is found when it is used.
pub(crate) fn tensor_type(source: &tflite::Tensor<'_>) -> TensorType {
    let element = match source.kind {
        "int8" => ElementType::Int8,
        "uint8" => ElementType::Uint8,
        "float32" => ElementType::Float32,
        _ => ElementType::Int32,
    };
    let shape = checked(source.shape.iter().map(i64::from), element).unwrap_or(vec![0]);
    let zero_point = source.zeros.iter().next().map_or(Ok(0), i32::try_from).unwrap_or(i32::MAX);
    match (element.bytes(), source.scales.len()) {
        (1, 1) => TensorType { element, shape, scale: source.scales.get(0), zero_point },
        _ => TensorType::unquantised(element, shape),
    }
}

impl<'a> Importer<'a> {
    pub(crate) fn ty(&self, tensor: usize) -> &TensorType {
        &self.graph.tensors[tensor].ty
    }

    pub(crate) fn index(&self, list: Vector<'a, i32>, place: usize) -> Result<usize> {
        let index = list.iter().nth(place).and_then(|index| usize::try_from(index).ok());
        index
            .filter(|&index| index < self.sources.len())
            .context("it is damaged: a tensor is missing")
    }

    pub(crate) fn has_operand(&self, place: usize) -> bool {
        self.operator.inputs.iter().nth(place).is_some_and(|index| index >= 0)
    }

    /// One of the operator's inputs, of any type.
    pub(crate) fn operand(&self, place: usize) -> Result<usize> {
        let tensor = self.index(self.operator.inputs, place)?;
        self.check_plain(tensor)?;
        ensure!(self.ready[tensor], "it is damaged: a tensor is read before it is written");
        Ok(tensor)
    }

    /// Checks that a tensor is an ordinary one, and that its scales are as LiteRT demands.
    pub(crate) fn check_plain(&self, tensor: usize) -> Result<()> {
        let tflite::Tensor { shape, scales, zeros, quantised_axis, unusual, .. } =
            self.sources[tensor];
        if let Some(kind) = unusual {
            bail!("{kind} are not supported");
        } else if scales.is_empty() {
            return Ok(());
        }
        ensure!(zeros.len() == scales.len(), "a tensor has not as many zero points as scales");
        let axis = usize::try_from(quantised_axis).ok();
        let length = axis.and_then(|axis| shape.iter().nth(axis));
        let fits = |length: i32| scales.len() == 1 || length.try_into() == Ok(scales.len());
        ensure!(
            axis.is_some() && (shape.is_empty() || length.is_some_and(fits)),
            "a tensor's scales do not lie along its quantized_dimension, {quantised_axis}"
        );
        Ok(())
    }

    /// Checks that the file's account of a tensor that the compiler takes is whole.
    pub(crate) fn check(&self, tensor: usize, kinds: &[&str]) -> Result<usize> {
        self.check_plain(tensor)?;
        let (source, ty) = (&self.sources[tensor], self.ty(tensor));
        match source.kind {
            kind if kinds.contains(&kind) => {}
            "float32" | "float16" => bail!("it computes in float: {HOW_TO_QUANTISE}"),
            other => bail!("it computes in {other}: {HOW_TO_QUANTISE}"),
        }
        if ty.shape == [0] {
            checked(source.shape.iter().map(i64::from), ty.element)?;
        }
        let whole = self.graph.tensors[tensor]
            .constant()
            .is_none_or(|bytes| bytes.len() == ty.bytes() as usize);
        ensure!(whole, "it is damaged: a constant is not as large as its shape");
        Ok(tensor)
    }

    /// The same, with its one scale and zero point.
    pub(crate) fn check_quantised(&self, tensor: usize, kinds: &[&str]) -> Result<usize> {
        let TensorType { element, scale, zero_point, .. } = *self.ty(self.check(tensor, kinds)?);
        let range = if element == ElementType::Uint8 { 0..256 } else { -128..128 };
        let has_one = self.sources[tensor].scales.len() == 1 && scale.is_normal() && scale > 0.0;
        ensure!(
            element == ElementType::Float32 || has_one && range.contains(&zero_point),
            "a tensor lacks a single scale and zero point"
        );
        Ok(tensor)
    }

    pub(crate) fn input(&self, place: usize) -> Result<usize> {
        self.check_quantised(self.operand(place)?, &["int8"])
    }

    /// The operator's output, which gets this shape.
    pub(crate) fn output_of(
        &mut self,
        kinds: &[&str],
        shape: &[impl Into<i64> + Copy],
    ) -> Result<usize> {
        let tensor = self.index(self.operator.outputs, 0)?;
        ensure!(!self.ready[tensor], "it is damaged: a tensor is written twice, or in place");
        let ty = &mut self.graph.tensors[tensor].ty;
        ty.shape = checked(shape.iter().map(|&length| length.into()), ty.element)?;
        self.check_quantised(tensor, kinds)
    }

    pub(crate) fn output(&mut self, shape: &[impl Into<i64> + Copy]) -> Result<usize> {
        self.output_of(&["int8"], shape)
    }

    /// The values of an input that is known before the model runs.
    pub(crate) fn integers(&self, place: usize) -> Result<Vec<i64>> {
        let tensor = self.operand(place)?;
        match (self.integers.get(&tensor), &self.sources[tensor]) {
            (Some(values), _) => Ok(values.clone()),
            (_, tflite::Tensor { kind: "int32", data: data @ [_, ..], .. }) => {
                Ok(data.as_chunks().0.iter().map(|it| i32::from_le_bytes(*it).into()).collect())
            }
            (_, tflite::Tensor { kind: "int64", data: data @ [_, ..], .. }) => {
                Ok(data.as_chunks().0.iter().map(|it| i64::from_le_bytes(*it)).collect())
            }
            (_, source) if source.shape.iter().any(|length| length == 0) => Ok(Vec::new()),
            _ => bail!("its input {place} has to be constant integers"),
        }
    }

    /// A field of the operator's options.
    pub(crate) fn option<T: Scalar>(&self, field: u16, default: T) -> Result<T> {
        Ok(self.operator.option(field, default)?)
    }

    /// The lowest and the highest value of `output` after the activation with this code.
    pub(crate) fn limits(&self, activation: u8, output: usize) -> Result<Limits> {
        let (&TensorType { scale, zero_point, .. }, unlimited) = (self.ty(output), f32::INFINITY);
        let limits = match activation {
            activation::NONE => [-unlimited, unlimited],
            activation::RELU => [0.0, unlimited],
            activation::RELU_N1_TO_1 => [-1.0, 1.0],
            activation::RELU6 => [0.0, 6.0],
            _ => bail!("only RELU, RELU6 and RELU_N1_TO_1 can be fused activations"),
        };
        let [min, max] = limits.map(|real| to_int8((real / scale).round() + zero_point as f32));
        Ok(Limits { min, max })
    }

    /// A tensor that only the compiler knows of.
    pub(crate) fn temporary(&mut self, ty: TensorType) -> usize {
        self.graph.tensors.push(Tensor { name: "", ty, source: None });
        self.graph.tensors.len() - 1
    }

    pub(crate) fn push(&mut self, op: Op<'a>, inputs: &[usize], output: usize) -> Result<()> {
        let layer = self.graph.layers.len() - 1;
        self.graph.layers[layer].output = Some(output);
        self.graph.nodes.push(Node { layer, op, inputs: inputs.to_vec(), output });
        Ok(())
    }

    /// Checks one of the model's inputs or outputs.
    pub(crate) fn check_input_or_output(&self, tensor: usize) -> Result<usize> {
        let (kinds, source) = (["int8", "uint8", "float32"], &self.sources[tensor]);
        ensure!(
            kinds.contains(&source.kind),
            "an input or output is {}, not int8, uint8 or float32",
            source.kind
        );
        let is_constant = self.graph.tensors[tensor].constant().is_some();
        ensure!(self.ready[tensor] && !is_constant, "an output does not come from the inputs");
        self.check_quantised(tensor, &kinds)
    }
}
