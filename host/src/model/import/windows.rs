//! Operators with windows: convolutions and pooling.

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::{Conv, Filter, Op, Source};
use firstlight_compiler::{Axis, Pool};
use firstlight_protocol::bundle::{CpuOp, ElementType, Limits};
use firstlight_tflite::schema::{
    conv_2d, depthwise_conv_2d, padding, pool_2d, transpose_conv, window,
};

use super::filters::product;
use super::importer::{Importer, QUANTISED, checked, narrow};
use super::reasons::Mismatch;
use super::slices::Cut;

/// How many windows fit an axis, however wide its padding is.
fn stops(axis: Axis) -> Result<u32> {
    Ok(Axis { size: axis.size + axis.padding[0] + axis.padding[1], padding: [0; 2], ..axis }
        .outputs()?)
}

impl Importer<'_> {
    /// The batch, height, width and channels of a tensor.
    pub(super) fn image(&self, tensor: usize) -> Result<[u32; 4]> {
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
            ensure!(
                [taps, stride, dilation].iter().all(|it| (1..=0xffff).contains(it))
                    && taps * dilation < 1 << 28,
                "a window, stride or dilation is 0, or huge"
            );
            let reach = (size - 1) / stride * stride + (taps - 1) * dilation + 1;
            let all = if is_same { reach.saturating_sub(size) } else { 0 };
            Ok(Axis { size, taps, stride, dilation, padding: [all / 2, all.div_ceil(2)] })
        };
        Ok([
            axis(0, self.option(window::STRIDE_H, 0)?)?,
            axis(1, self.option(window::STRIDE_W, 0)?)?,
        ])
    }

    /// The shape that a TRANSPOSE_CONV gives. If that is an input of the model, the input has to be
    /// what the file has as the output's shape.
    fn given_shape(&mut self) -> Result<Vec<u32>> {
        let tensor = self.check(self.operand(0)?, &["int32"])?;
        if !self.graph.inputs.contains(&tensor) {
            return checked(self.lengths(0, 4)?, ElementType::Int8);
        }
        let shape = self.image(self.existing(self.operator.outputs.iter().next())?)?;
        let bytes = shape.map(u32::to_le_bytes).concat();
        let agrees = self.fixed_inputs.insert(tensor, bytes.clone()).is_none_or(|it| it == bytes);
        ensure!(self.shape(tensor) == [4] && agrees, "its input 0 has to be its output's shape");
        checked(shape, ElementType::Int8)
    }
}

pub(super) fn convolution(it: &mut Importer<'_>, is_depthwise: bool) -> Result<()> {
    let input = it.input(0, QUANTISED)?;
    let (weights, bytes) = it.weights(input, if is_depthwise { 3 } else { 0 })?;
    let ([batch, height, width, depth], [first, down, across, last]) =
        (it.image(input)?, it.image(weights)?);
    let (count, inputs, output_stride) = match is_depthwise {
        true => (last, first, 1),
        false => (first, last, down * across * last),
    };
    let groups = depth / inputs;
    ensure!(
        depth % inputs == 0 && count % groups == 0 && (!is_depthwise || first == 1),
        Mismatch("the weights do not match the input's channels".into())
    );
    // LiteRT takes a depthwise convolution's multiplier from the shapes, and not from its option.
    let (activation, dilation_h, dilation_w, bias_type) = if is_depthwise {
        use depthwise_conv_2d::*;
        (FUSED_ACTIVATION_FUNCTION, DILATION_H_FACTOR, DILATION_W_FACTOR, None)
    } else {
        use conv_2d::*;
        (FUSED_ACTIVATION_FUNCTION, DILATION_H_FACTOR, DILATION_W_FACTOR, Some(QUANTIZED_BIAS_TYPE))
    };
    let dilations = [it.option(dilation_h, 1)?, it.option(dilation_w, 1)?];
    let [y, x] = it.axes([height, width], [down, across], dilations)?;
    let output = it.output(input, &[batch, stops(y)?, stops(x)?, count])?;
    let conv = Conv {
        batch,
        y,
        x,
        input_channels: depth,
        output_channels: count,
        group_inputs: inputs,
        group_outputs: count / groups,
        weights: Source::Constant(Filter { bytes, output_stride, tap_stride: last }),
        weight_offset: -it.ty(weights).zero_point,
        requantisation: None,
    };
    let scaling = it.scaling([input, weights, output], 2, bias_type, activation)?;
    it.push_filter(conv, scaling, input, output)
}

/// It is a convolution with the window reversed, over the input spread out by the stride.
pub(super) fn transposed_convolution(it: &mut Importer<'_>) -> Result<()> {
    let (shape, input) = (it.given_shape()?, it.input(2, QUANTISED)?);
    let (weights, bytes) = it.weights(input, 0)?;
    let ([batch, height, width, depth], [count, down, across, last]) =
        (it.image(input)?, it.image(weights)?);
    let forward @ [y, x] = it.axes([shape[1], shape[2]], [down, across], [1, 1])?;
    ensure!(
        [shape[0], stops(y)?, stops(x)?, shape[3], last] == [batch, height, width, count, depth],
        Mismatch(format!("its input and its weights cannot give {shape:?}"))
    );
    let output = it.output(input, &shape)?;
    let pixels = it.reshaped(input, vec![batch * height, 1, width, 1, depth])?;
    let spread =
        it.padded(pixels, &[[0; 2], [0, y.stride - 1], [0; 2], [0, x.stride - 1], [0; 2]], None)?;
    let spread = it.reshaped(spread, vec![batch, height * y.stride, width * x.stride, depth])?;
    let [y, x] = [0, 1].map(|which| {
        let Axis { size: wanted, taps, padding: [cut, _], .. } = forward[which];
        let size = it.shape(spread)[which + 1].min(wanted + cut);
        Axis { size, taps, stride: 1, dilation: 1, padding: [taps - 1 - cut, wanted + cut - size] }
    });
    let lengths = [batch, y.size, x.size, depth];
    let needed = it.temporary_like(input, &lengths)?;
    it.cut_into(spread, &lengths.map(|length| Cut::run(0, length)), needed)?;

    let output_stride = down * across * depth;
    let reversed = bytes.chunks(output_stride as usize).flat_map(|it| it.rchunks(depth as usize));
    let filter = Filter {
        bytes: it.keep(reversed.flatten().copied().collect())?,
        output_stride,
        tap_stride: depth,
    };
    let conv = Conv {
        batch,
        y,
        x,
        weights: Source::Constant(filter),
        weight_offset: -it.ty(weights).zero_point,
        ..product(1, [count, depth], bytes)
    };
    let (bias_type, activation) =
        (transpose_conv::QUANTIZED_BIAS_TYPE, transpose_conv::FUSED_ACTIVATION_FUNCTION);
    let scaling = it.scaling([input, weights, output], 3, Some(bias_type), activation)?;
    it.push_filter(conv, scaling, needed, output)
}

pub(super) fn pool(it: &mut Importer<'_>, average: bool) -> Result<()> {
    let input = it.input(0, QUANTISED)?;
    let [batch, height, width, channels] = it.image(input)?;
    let taps = [it.option(pool_2d::FILTER_HEIGHT, 0)?, it.option(pool_2d::FILTER_WIDTH, 0)?];
    let [y, x] = it.axes([height, width], taps, [1, 1])?;
    let output = it.output(input, &[batch, y.outputs()?, x.outputs()?, channels])?;
    let limits = it.limits(pool_2d::FUSED_ACTIVATION_FUNCTION, output)?;
    // Halves of `uint8` round up, and not away from 128.
    if average && it.ty(input).element != ElementType::Int8 || it.ty(input).element.bytes() > 1 {
        return it.push(
            Op::Cpu(CpuOp::Pool { y: y.into(), x: x.into(), average, limits }),
            &[input],
            output,
        );
    }
    let Limits { min, max } = narrow(limits)?;
    it.push(Op::Pool(Pool { y, x, channels, average, limits: [min, max] }), &[input], output)
}
