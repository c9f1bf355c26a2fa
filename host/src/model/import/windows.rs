//! Operators with windows or weights: convolutions, FULLY_CONNECTED and pooling.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::{ChannelScale, Conv, Filter, Op, Requantisation, Source};
use firstlight_compiler::{Axis, Pool};
use firstlight_cpu_layers::fixed_point::quantise_multiplier;
use firstlight_protocol::bundle::{ColumnScale, CpuOp, ElementType, Limits, TensorType};
use firstlight_tflite::schema::{
    conv_2d, depthwise_conv_2d, fully_connected, padding, pool_2d, window,
};

use super::{Importer, Mismatch};
use crate::model::rounding;
use crate::notice::tell;

const MAX_TAPS: u32 = 255;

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

impl<'a> Importer<'a> {
    /// The batch, height, width and channels of a tensor.
    fn image(&self, tensor: usize) -> Result<[u32; 4]> {
        let shape = &self.ty(tensor).shape;
        shape[..]
            .try_into()
            .ok()
            .with_context(|| format!("a tensor of {shape:?} does not have 4 axes"))
    }

    /// Down and across, by the options' padding and strides.
    fn axes(&self, sizes: [u32; 2], taps: [u32; 2], dilations: [u32; 2]) -> Result<[Axis; 2]> {
        let is_same = match self.option::<u8>(window::PADDING, 0)? {
            padding::SAME => true,
            padding::VALID => false,
            _ => bail!("the padding is neither SAME nor VALID"),
        };
        let axis = |which: usize, stride| {
            let (size, taps, dilation) = (sizes[which], taps[which], dilations[which]);
            let steps = [taps, stride, dilation];
            ensure!(
                steps.iter().all(|it| (1..=0xffff).contains(it)),
                "a window, stride or dilation is 0, or huge"
            );
            let reach =
                u64::from((size - 1) / stride * stride) + u64::from((taps - 1) * dilation) + 1;
            let all = if is_same { reach.saturating_sub(size.into()).try_into()? } else { 0_u32 };
            let axis = Axis { size, taps, stride, dilation, padding: [all / 2, all.div_ceil(2)] };
            axis.outputs()?;
            Ok(axis)
        };
        Ok([
            axis(0, self.option(window::STRIDE_H, 0)?)?,
            axis(1, self.option(window::STRIDE_W, 0)?)?,
        ])
    }

    /// Weights that have their output channels along this axis.
    fn weights(&self, axis: i32) -> Result<(usize, &'a [u8])> {
        let tensor = self.check(self.operand(1)?, &["int8"])?;
        let source = &self.sources[tensor];
        ensure!(source.zeros.iter().all(|zero| zero == 0), "weights have a zero point");
        ensure!(
            source.scales.len() <= 1 || source.quantised_axis == axis,
            "weights have the quantized_dimension {}, and their output channels are along axis {axis}",
            source.quantised_axis
        );
        Ok((tensor, self.graph.tensors[tensor].constant().context("weights have to be constant")?))
    }

    /// Checks the option `quantized_bias_type`, which has this number. It is the type of the sums too.
    fn check_bias_type(&self, field: u16) -> Result<()> {
        match self.operator.tensor_type(field)? {
            // The first is what a file that leaves it out has.
            "float32" | "int32" => Ok(()),
            other => bail!("the quantized_bias_type is {other}, and has to be int32"),
        }
    }

    fn biases(&self, count: usize) -> Result<Vec<i64>> {
        if !self.has_operand(2) {
            return Ok(vec![0; count]);
        }
        let source = &self.sources[self.check(self.operand(2)?, &["int32"])?];
        ensure!(source.zeros.iter().all(|zero| zero == 0), "biases have a zero point");
        let biases = self.integers(2)?;
        ensure!(biases.len() == count, "the biases do not match the weights");
        Ok(biases)
    }

    /// Biases are added as they are. Where FULLY_CONNECTED has one scale for its weights, LiteRT
    /// refuses biases whose scale says otherwise.
    fn check_bias_scale(&self, [input, weights, output]: [usize; 3]) -> Result<()> {
        if self.has_operand(2) && self.sources[weights].scales.len() == 1 {
            let scales = self.sources[self.operand(2)?].scales;
            let given = if scales.len() == 1 { f64::from(scales.get(0)) } else { 0.0 };
            let [input, weights, output] =
                [input, weights, output].map(|tensor| f64::from(self.ty(tensor).scale));
            ensure!(
                (input * weights - given).abs() / output <= 0.02,
                "the biases' scale is not the input's times the weights'"
            );
        }
        Ok(())
    }

    fn channels(
        &self,
        filter: Filter<'_>,
        count: u32,
        [input, weights, output]: [usize; 3],
    ) -> Result<Vec<Channel>> {
        let (count, scales) = (count as usize, self.sources[weights].scales);
        let valid = [1, count].contains(&scales.len())
            && scales.iter().all(|it| it.is_finite() && it >= 0.0);
        ensure!(valid, "weights have neither one scale, nor one for each output channel");
        let biases = self.biases(count)?;
        let mut sums = vec![[0, 0]; count];
        let run = filter.output_stride as usize;
        for (index, weights) in filter.bytes.chunks(run).enumerate() {
            let values = weights.iter().map(|weight| i64::from(weight.cast_signed()));
            let (all, positive) = values.fold((0, 0), |sum, it| (sum.0 + it, sum.1 + it.max(0)));
            sums[index % count][0] += positive;
            sums[index % count][1] += all - positive;
        }
        let (input, output) = (self.ty(input), self.ty(output));
        let channel = |(index, (bias, [positive, negative])): (usize, (i64, [i64; 2]))| Channel {
            bias: bias - i64::from(input.zero_point) * (positive + negative),
            factor: f64::from(input.scale) * f64::from(scales.get(index % scales.len()))
                / f64::from(output.scale),
            positive,
            negative,
        };
        let channels = Vec::from_iter(biases.into_iter().zip(sums).enumerate().map(channel));
        if channels.iter().any(Channel::can_wrap) {
            let layer = self.graph.layers.len() - 1;
            tell!(
                "firstlight: layer {layer} can overflow 32 bits. LiteRT would then wrap, and differ from the NPU"
            );
        }
        Ok(channels)
    }
}

pub(crate) fn convolution(it: &mut Importer<'_>, is_depthwise: bool) -> Result<()> {
    let (input, (tensor, weights)) = (it.input(0)?, it.weights(if is_depthwise { 3 } else { 0 })?);
    if !is_depthwise {
        it.check_bias_type(conv_2d::QUANTIZED_BIAS_TYPE)?;
    }
    let ([batch, height, width, depth], [first, down, across, last]) =
        (it.image(input)?, it.image(tensor)?);
    let (count, inputs, output_stride) = match is_depthwise {
        true => (last, first, 1),
        false => (first, last, down * across * last),
    };
    let groups = depth / inputs;
    ensure!(
        depth % inputs == 0 && count % groups == 0 && (!is_depthwise || first == 1),
        Mismatch("the weights do not match the input's channels".into())
    );
    ensure!(down.max(across) <= MAX_TAPS, "a window has more than {MAX_TAPS} taps a side");
    // LiteRT takes a depthwise convolution's multiplier from the shapes, and not from its option.
    let (activation, dilation_h, dilation_w) = if is_depthwise {
        use depthwise_conv_2d::*;
        (FUSED_ACTIVATION_FUNCTION, DILATION_H_FACTOR, DILATION_W_FACTOR)
    } else {
        use conv_2d::*;
        (FUSED_ACTIVATION_FUNCTION, DILATION_H_FACTOR, DILATION_W_FACTOR)
    };
    let dilations = [it.option(dilation_h, 1)?, it.option(dilation_w, 1)?];
    let [y, x] = it.axes([height, width], [down, across], dilations)?;
    let output = it.output(&[batch, y.outputs()?, x.outputs()?, count])?;
    let filter = Filter { bytes: weights, output_stride, tap_stride: last };
    let scale = |it: &Channel| {
        Ok(ChannelScale { bias: it.bias()?, multiplier: quantise_multiplier(it.factor) })
    };
    let channels = it.channels(filter, count, [input, tensor, output])?;
    let scales = channels.iter().map(scale).collect::<Result<Vec<_>>>()?;
    let requantisation = Some(Requantisation {
        channels: Source::Constant(ChannelScale::pack(&scales)),
        single_rounding: false,
        limits: it.limits(it.option(activation, 0)?, output)?,
    });
    let conv = Conv {
        batch,
        y,
        x,
        input_channels: depth,
        output_channels: count,
        group_inputs: inputs,
        group_outputs: count / groups,
        weights: Source::Constant(filter),
        requantisation,
    };
    it.push(Op::Conv(conv), &[input], output)
}

pub(crate) fn fully_connected(it: &mut Importer<'_>) -> Result<()> {
    let (input, (tensor, weights)) = (it.input(0)?, it.weights(0)?);
    ensure!(
        it.option::<u8>(fully_connected::WEIGHTS_FORMAT, 0)? == 0,
        "shuffled weights are not supported"
    );
    ensure!(
        it.operator.bytes(fully_connected::QUANT_SPEC)?.is_empty(),
        "weights with a quant_spec are not supported"
    );
    it.check_bias_type(fully_connected::QUANTIZED_BIAS_TYPE)?;
    let (ty, keeps_axes) = (it.ty(input), it.option::<u8>(fully_connected::KEEP_NUM_DIMS, 0)? != 0);
    let (outputs, inputs, shape) = match (&it.ty(tensor).shape[..], ty.shape.split_last()) {
        (&[outputs, inputs], Some((&last, rest))) if keeps_axes && last == inputs => {
            (outputs, inputs, [rest, &[outputs]].concat())
        }
        (&[outputs, inputs], _) if !keeps_axes && ty.count() % inputs == 0 => {
            (outputs, inputs, vec![ty.count() / inputs, outputs])
        }
        _ => bail!(Mismatch("the weights do not match the input's shape".into())),
    };
    let filter = Filter { bytes: weights, output_stride: inputs, tap_stride: 0 };
    let product = Conv {
        batch: 1,
        y: Axis::plain(1),
        x: Axis::plain(ty.count() / inputs),
        input_channels: inputs,
        output_channels: outputs,
        group_inputs: inputs,
        group_outputs: outputs,
        weights: Source::Constant(filter),
        requantisation: None,
    };
    let output = it.output(&shape)?;
    let channels = it.channels(filter, outputs, [input, tensor, output])?;
    it.check_bias_scale([input, tensor, output])?;
    let biases = channels.iter().map(Channel::bias).collect::<Result<Vec<_>>>()?;
    let (limits, zero) = (
        it.limits(it.option(fully_connected::FUSED_ACTIVATION_FUNCTION, 0)?, output)?,
        it.ty(output).zero_point,
    );
    let results = || i32::from(limits.min) - zero..=i32::from(limits.max) - zero;
    let multipliers = channels
        .iter()
        .map(|channel| rounding::equivalent(channel.factor, channel.sums(), results()));
    if let Some(multipliers) = multipliers.collect::<Option<Vec<_>>>() {
        let scales = biases.into_iter().zip(multipliers);
        let scales = scales.map(|(bias, multiplier)| ChannelScale { bias, multiplier });
        let channels = Source::Constant(ChannelScale::pack(&Vec::from_iter(scales)));
        let requantisation = Some(Requantisation { channels, single_rounding: true, limits });
        return it.push(Op::Conv(Conv { requantisation, ..product }), &[input], output);
    }
    let shape = super::checked(shape.into_iter().map(i64::from), ElementType::Int32)?;
    let sums = it.temporary(TensorType::unquantised(ElementType::Int32, shape));
    it.push(Op::Conv(product), &[input], sums)?;
    let columns = biases.into_iter().zip(&channels);
    let columns = columns.map(|(bias, it)| ColumnScale { bias, factor: it.factor }).collect();
    it.push(Op::Cpu(CpuOp::Requantise { columns, limits }), &[sums], output)
}

pub(crate) fn pool(it: &mut Importer<'_>, average: bool) -> Result<()> {
    let input = it.input(0)?;
    let [batch, height, width, channels] = it.image(input)?;
    let [y, x] = it.axes(
        [height, width],
        [it.option(pool_2d::FILTER_HEIGHT, 0)?, it.option(pool_2d::FILTER_WIDTH, 0)?],
        [1, 1],
    )?;
    let output = it.output(&[batch, y.outputs()?, x.outputs()?, channels])?;
    let Limits { min, max } =
        it.limits(it.option(pool_2d::FUSED_ACTIVATION_FUNCTION, 0)?, output)?;
    it.push(Op::Pool(Pool { y, x, channels, average, limits: [min, max] }), &[input], output)
}
