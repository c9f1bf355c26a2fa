//! What every layer with weights has: its weights and biases, and the way from its sums to its output.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::Axis;
use firstlight_compiler::graph::{ChannelScale, Conv, Filter, Op, Requantisation, Source};
use firstlight_cpu_layers::fixed_point::quantise_multiplier;
use firstlight_protocol::bundle::{ColumnScale, CpuOp, ElementType, Limits, Rounding, TensorType};

use super::importer::{Importer, checked, flipped, narrow};
use crate::model::rounding;
use crate::notice::tell;

/// How a layer's sums become its output.
pub(super) struct Scaling {
    /// For each output channel.
    pub biases: Vec<i64>,
    pub factors: Vec<f64>,
    pub rounding: Rounding,
    pub limits: [i32; 2],
}

/// What one output channel's sums are made of.
struct Channel {
    /// With the input's zero point folded in.
    bias: i64,
    factor: f64,
    /// The sum of its positive weights, and of its negative ones.
    positive: i64,
    negative: i64,
}

impl Channel {
    /// The sums that some input reaches.
    fn sums(&self) -> RangeInclusive<i64> {
        let Self { bias, positive, negative, .. } = *self;
        bias - 128 * positive + 127 * negative..=bias + 127 * positive - 128 * negative
    }

    /// Whether LiteRT's 32 bits can wrap, in a sum or as it scales one up.
    fn can_wrap(&self) -> bool {
        let (multiplier, (low, high)) =
            (quantise_multiplier(self.factor), self.sums().into_inner());
        let fits = |sum: i64| i32::try_from(i128::from(sum) << multiplier.exponent.max(0)).is_ok();
        multiplier.mantissa != 0 && !(fits(low) && fits(high))
    }

    fn bias(&self) -> Result<i32> {
        match self.bias.try_into() {
            // Converters give a dead channel a tiny scale, and its bias the limit.
            Err(_) if quantise_multiplier(self.factor).mantissa == 0 => Ok(0),
            bias => bias.ok().context("a bias is so large that its sums overflow 32 bits"),
        }
    }
}

/// The product of `rows` vectors and a matrix with a row of `inputs` weights for each output.
pub(super) fn product(rows: u32, [outputs, inputs]: [u32; 2], bytes: &[u8]) -> Conv<'_> {
    Conv {
        batch: 1,
        y: Axis::plain(1),
        x: Axis::plain(rows),
        input_channels: inputs,
        output_channels: outputs,
        group_inputs: inputs,
        group_outputs: outputs,
        weights: Source::Constant(Filter { bytes, output_stride: inputs, tap_stride: 0 }),
        weight_offset: 0,
        requantisation: None,
    }
}

/// For each output channel, the sum of its positive weights and that of its negative ones.
pub(super) fn weight_sums(conv: &Conv<'_>) -> Vec<[i64; 2]> {
    let mut sums = vec![[0, 0]; conv.output_channels as usize];
    let Source::Constant(filter) = conv.weights else { return sums };
    for (index, weights) in filter.bytes.chunks(filter.output_stride as usize).enumerate() {
        let values =
            weights.iter().map(|it| i64::from(it.cast_signed()) + i64::from(conv.weight_offset));
        let (all, positive) = values.fold((0, 0), |sum, it| (sum.0 + it, sum.1 + it.max(0)));
        let [of_positive, of_negative] = &mut sums[index % conv.output_channels as usize];
        (*of_positive, *of_negative) = (*of_positive + positive, *of_negative + all - positive);
    }
    sums
}

impl<'a> Importer<'a> {
    /// The weights for `input`, with their output channels along `axis`: the tensor and its bytes.
    pub(super) fn weights(&self, input: usize, axis: i32) -> Result<(usize, &'a [u8])> {
        let tensor = self.weights_tensor(input, axis)?;
        Ok((tensor, self.graph.tensors[tensor].constant().context("weights have to be constant")?))
    }

    /// The tensor alone, which may be computed.
    pub(super) fn weights_tensor(&self, input: usize, axis: i32) -> Result<usize> {
        let is_unsigned = self.ty(input).element == ElementType::Uint8Less128;
        let tensor =
            self.check(self.operand(1)?, if is_unsigned { &["uint8"] } else { &["int8"] })?;
        let source = &self.model.tensors[tensor];
        // LiteRT's other kernels ignore a zero point.
        let may_have_zero =
            is_unsigned || self.operator.name == "FULLY_CONNECTED" && source.scales.len() == 1;
        if may_have_zero && source.zeros.iter().any(|zero| zero != 0) || is_unsigned {
            self.check_quantised(tensor)?;
        } else {
            ensure!(source.zeros.iter().all(|zero| zero == 0), "int8 weights have a zero point");
        }
        ensure!(
            source.scales.len() <= 1 || source.quantised_axis == axis,
            "weights have the quantized_dimension {}, and their output channels are along axis {axis}",
            source.quantised_axis
        );
        Ok(tensor)
    }

    /// The biases at `place`, of this type, or zeros.
    pub(super) fn biases(&self, place: usize, kind: &str, count: usize) -> Result<Vec<i64>> {
        if !self.has_operand(place) {
            return Ok(vec![0; count]);
        }
        let source = &self.model.tensors[self.check(self.operand(place)?, &[kind])?];
        ensure!(source.zeros.iter().all(|zero| zero == 0), "biases have a zero point");
        let biases = self.integers(place)?;
        ensure!(biases.len() == count, "the biases do not match the weights");
        ensure!(
            biases.iter().all(|it| it.unsigned_abs() < 1 << 47),
            "a bias has more than 48 bits"
        );
        Ok(biases)
    }

    /// The scaling of a convolution. `bias_type` and `activation` are the numbers of those options.
    pub(super) fn scaling(
        &self,
        [input, weights, output]: [usize; 3],
        bias_place: usize,
        bias_type: Option<u16>,
        activation: u16,
    ) -> Result<Scaling> {
        let (from, to, scales) =
            (self.ty(input), self.ty(output), self.model.tensors[weights].scales);
        let has_narrow_biases = bias_type.is_some()
            && self.has_operand(bias_place)
            && self.kind(bias_place)? == "int32";
        // A file that leaves the option out has `float32` there. It is the type of the sums too.
        let kind = match (
            from.element,
            bias_type.map_or(Ok("float32"), |it| self.operator.tensor_type(it))?,
        ) {
            (ElementType::Int16, "float32") if has_narrow_biases => "int32",
            (ElementType::Int16, "float32" | "int64") => "int64",
            (_, "float32" | "int32") => "int32",
            (_, other) => {
                bail!("the quantized_bias_type is {other}, which does not suit {}", from.element)
            }
        };
        let count = to.shape.last().map_or(1, |&length| length as usize);
        let is_valid = [1, count].contains(&scales.len())
            && scales.iter().all(|it| it.is_finite() && it >= 0.0);
        ensure!(is_valid, "weights have neither one scale, nor one for each output channel");
        let is_dense = self.operator.name == "FULLY_CONNECTED";
        let is_unsigned = from.element == ElementType::Uint8Less128;
        let factor = |channel: usize| {
            f64::from(from.scale) * f64::from(scales.get(channel % scales.len()))
                / f64::from(to.scale)
        };
        let biases = self.biases(bias_place, kind, count)?;
        // Biases are added as they are, and in these cases LiteRT refuses a scale that says otherwise.
        if self.has_operand(bias_place) && scales.len() == 1 && (is_dense || is_unsigned) {
            let given = self.model.tensors[self.operand(bias_place)?].scales;
            let given = if given.len() == 1 { f64::from(given.get(0)) } else { 0.0 };
            let error = (factor(0) - given / f64::from(to.scale)).abs();
            ensure!(error <= 0.02, "the biases' scale is not the input's times the weights'");
        }
        let rounding = match kind {
            _ if is_dense => Rounding::Float,
            "int64" => Rounding::Once,
            _ => Rounding::Twice,
        };
        Ok(Scaling {
            biases,
            factors: (0..count).map(factor).collect(),
            rounding,
            limits: self.limits(activation, output)?,
        })
    }

    /// A new tensor with a convolution's INT32 sums.
    pub(super) fn sums(&mut self, conv: Conv<'a>, input: usize) -> Result<usize> {
        let shape = [conv.batch, conv.y.outputs()?, conv.x.outputs()?, conv.output_channels];
        let sums = self.temporary(TensorType::unquantised(
            ElementType::Int32,
            checked(shape, ElementType::Int32)?,
        ));
        self.push(Op::Conv(conv), &[input], sums).map(|()| sums)
    }

    /// Adds a convolution that has no requantisation yet.
    pub(super) fn push_filter(
        &mut self,
        mut conv: Conv<'a>,
        scaling: Scaling,
        mut input: usize,
        output: usize,
    ) -> Result<()> {
        if conv.y.outputs().and(conv.x.outputs()).is_err() {
            // The padding is too wide to be added as the input is loaded.
            input = self.padded(input, &[[0; 2], conv.y.padding, conv.x.padding, [0; 2]], None)?;
            for (axis, &size) in [&mut conv.y, &mut conv.x].into_iter().zip(&self.shape(input)[1..])
            {
                *axis = Axis { size, padding: [0; 2], ..*axis };
            }
        }
        if self.ty(input).element == ElementType::Int16 {
            return self.push_wide_filter(conv, scaling, input, output);
        }
        let Scaling { biases, factors, rounding, limits } = scaling;
        let zero = i64::from(self.ty(input).zero_point);
        let channel = |((bias, factor), [positive, negative]): ((i64, f64), [i64; 2])| Channel {
            bias: bias - zero * (positive + negative),
            factor,
            positive,
            negative,
        };
        let channels =
            Vec::from_iter(biases.into_iter().zip(factors).zip(weight_sums(&conv)).map(channel));
        if channels.iter().any(Channel::can_wrap) {
            let layer = self.graph.layers.len() - 1;
            tell!(
                "firstlight: layer {layer} can overflow 32 bits. LiteRT would then wrap, and differ from the NPU"
            );
        }
        let biases = channels.iter().map(Channel::bias).collect::<Result<Vec<_>>>()?.into_iter();
        let ([min, max], single_rounding) =
            (limits.map(|it| it - self.ty(output).zero_point), rounding == Rounding::Float);
        let multipliers = channels.iter().map(|channel| match single_rounding {
            true => rounding::equivalent(channel.factor, channel.sums(), min..=max),
            false => Some(quantise_multiplier(channel.factor)),
        });
        let limits = narrow(limits)?;
        let Some(multipliers) = multipliers.collect::<Option<Vec<_>>>() else {
            let columns = biases
                .zip(&channels)
                .map(|(bias, it)| ColumnScale { bias, factor: it.factor })
                .collect();
            let sums = self.sums(conv, input)?;
            return self.requantise_on_cpu(sums, columns, limits, output);
        };
        let scales =
            biases.zip(multipliers).map(|(bias, multiplier)| ChannelScale { bias, multiplier });
        let channels = Source::Constant(ChannelScale::pack(&Vec::from_iter(scales)));
        let requantisation = Some(Requantisation { channels, single_rounding, limits });
        self.push(Op::Conv(Conv { requantisation, ..conv }), &[input], output)
    }

    /// Scales INT32 sums in `f64`, as LiteRT does those of FULLY_CONNECTED.
    pub(super) fn requantise_on_cpu(
        &mut self,
        sums: usize,
        columns: Vec<ColumnScale>,
        limits: Limits,
        output: usize,
    ) -> Result<()> {
        // The firmware keeps these in its heap.
        ensure!(
            columns.len() <= 1 << 16,
            "the CPU has to round its sums, and can for only 65,536 outputs"
        );
        self.push(Op::Cpu(CpuOp::Requantise { columns, limits }), &[sums], output)
    }

    /// An INT16 number is 256 times its high byte, plus its low byte less 128, plus 128. So the
    /// INT8 array does one convolution for each of the two bytes.
    fn push_wide_filter(
        &mut self,
        conv: Conv<'a>,
        scaling: Scaling,
        input: usize,
        output: usize,
    ) -> Result<()> {
        let Scaling { biases, factors, rounding, limits } = scaling;
        ensure!(
            factors.iter().all(|&it| it < 128.0),
            "the output's scale is too small for the input's and the weights'"
        );
        let totals = weight_sums(&conv);
        let fits = |[positive, negative]: &[i64; 2]| positive - negative < 1 << 24;
        ensure!(totals.iter().all(fits), "a sum has so many terms that it can overflow 32 bits");
        let (count, plane) =
            (self.ty(input).count(), TensorType::unquantised(ElementType::Int8, self.shape(input)));
        let bytes = self.view(input, TensorType::unquantised(ElementType::Int8, vec![count, 2]))?;
        let [low, high] = [0, 1].map(|_| self.temporary(plane.clone()));
        self.copy(bytes, 0, &[(count, 2)], low)?;
        self.copy(bytes, 1, &[(count, 2)], high)?;
        let signed_low = self.temporary(TensorType { zero_point: -128, ..plane });
        self.look_up(low, flipped(0..=u8::MAX), signed_low)?;
        let (high, low) = (self.sums(conv.clone(), high)?, self.sums(conv, signed_low)?);
        let column = |((bias, factor), [positive, negative]): ((i64, f64), [i64; 2])| {
            [bias + 128 * (positive + negative), factor.to_bits().cast_signed()]
        };
        let columns = Vec::from_iter(biases.into_iter().zip(factors).zip(totals).flat_map(column));
        let inputs = [high, low, self.constant(ElementType::Int64, &columns, 2)?];
        self.push(Op::Cpu(CpuOp::Requantise16 { rounding, limits }), &inputs, output)
    }
}
