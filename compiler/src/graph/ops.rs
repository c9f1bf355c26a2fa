//! What a node can compute. Images are in height, width, channel order.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use firstlight_protocol::bundle::{CpuOp, Limits, Multiplier};

use crate::window::Axis;

/// The channels in a block of the channel-blocked layout, and in a group of spread depthwise
/// weights. These are formats of the caller's data, so they are the same on every geometry.
pub(crate) const BLOCK: u32 = 16;

/// What a node computes.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each description names its fields")]
pub enum Op<'a> {
    /// A convolution or a matrix product.
    Conv(Conv<'a>),
    /// The pooling of each image in a batch.
    Pool(Pool),
    /// The sum of two tensors with as many elements.
    Add(Add),
    /// Each byte's entry in a table of 256.
    Lookup(Source<Data<'a>>),
    /// A change of layout, from DDR to DDR.
    Layout(Layout),
    /// The input as `outer` by `summed` by `inner` elements, summed over the middle axis and scaled
    /// by `multiplier`.
    Mean { outer: u32, summed: u32, inner: u32, multiplier: Multiplier },
    /// The input among bytes of `value`, with this many `before` it on each axis.
    Pad { before: Vec<u32>, value: i8 },
    /// The inputs, side by side along `axis`.
    Concatenate { axis: usize },
    /// The input, repeated along each axis on which its length is 1.
    Broadcast,
    /// The same bytes in another shape.
    Reshape,
    /// An operator for the CPU, unless the NPU has instructions for this case of it.
    Cpu(CpuOp),
}

impl Op<'_> {
    /// Whether it only copies bytes.
    pub(crate) fn only_rearranges(&self) -> bool {
        matches!(
            self,
            Op::Pad { .. } | Op::Concatenate { .. } | Op::Broadcast | Op::Cpu(CpuOp::Copy(_))
        )
    }
}

/// Where data comes from that no node computes.
#[derive(Clone, Debug)]
pub enum Source<T> {
    /// The compiler has it, and puts it among the model's constants.
    Constant(T),
    /// At run time, it fills the NPU's region of this number.
    Region(u32),
}

/// Bytes that stay where they are when a graph is read from a bundle, since the firmware's heap is small.
#[derive(Clone, Debug)]
pub struct Data<'a>(pub Cow<'a, [u8]>);

/// A convolution of a batch of images. A matrix product is one with a single row and a single tap.
///
/// The channels are in groups, and an output channel sees only the input channels of its group. A
/// depthwise convolution has one input channel in each. With weights in a region, the last group
/// may be smaller than the others.
#[derive(Clone, Debug)]
pub struct Conv<'a> {
    /// How many images there are.
    pub batch: u32,
    /// Down an image, which is padded with its zero point.
    pub y: Axis,
    /// Across it.
    pub x: Axis,
    /// The input's channels.
    pub input_channels: u32,
    /// The output's channels.
    pub output_channels: u32,
    /// The input channels of a group.
    pub group_inputs: u32,
    /// The output channels of a group.
    pub group_outputs: u32,
    /// In a region, they are in tap, `group_inputs`, `output_channels` order.
    pub weights: Source<Filter<'a>>,
    /// Is added to each weight, which makes it the weights' zero point negated: from -127 to 128.
    pub weight_offset: i32,
    /// Without this the output is the sums, as INT32.
    pub requantisation: Option<Requantisation<'a>>,
}

impl Conv<'_> {
    pub(crate) fn taps(&self) -> u32 {
        self.y.taps * self.x.taps
    }
}

/// A convolution's weights as a model stores them. Those of a group's input channels are adjacent.
#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    /// The weights, as INT8.
    pub bytes: &'a [u8],
    /// The step from one output channel to the next.
    pub output_stride: u32,
    /// The step from one tap to the next.
    pub tap_stride: u32,
}

/// Scales sums to INT8, as the `requant` instruction does.
#[derive(Clone, Debug)]
pub struct Requantisation<'a> {
    /// A [packed](ChannelScale::pack) scale for each output channel.
    pub channels: Source<Data<'a>>,
    /// Whether to round once, and not twice.
    pub single_rounding: bool,
    /// The lowest and the highest result.
    pub limits: Limits,
}

/// Takes an output channel's sum to `(sum + bias) * multiplier`.
#[derive(Clone, Copy, Debug)]
pub struct ChannelScale {
    /// With the input's zero point folded in.
    pub bias: i32,
    /// The factor.
    pub multiplier: Multiplier,
}

impl ChannelScale {
    /// Lays scales out as `requant` reads them.
    pub fn pack(scales: &[Self]) -> Data<'static> {
        let words = |it: &Self| [it.bias, it.multiplier.mantissa, it.multiplier.exponent];
        Data(scales.iter().flat_map(words).flat_map(i32::to_le_bytes).collect())
    }

    /// One of the scales that have been packed.
    pub fn unpack(packed: &Data<'_>, channel: usize) -> Self {
        let words = packed.0.as_chunks().0.as_chunks().0[channel];
        let [bias, mantissa, exponent] = words.map(i32::from_le_bytes);
        Self { bias, multiplier: Multiplier { mantissa, exponent } }
    }
}

/// A pooling. Its axes have no dilation. Padding counts for neither the maximum nor the average.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// Down the input.
    pub y: Axis,
    /// Across it.
    pub x: Axis,
    /// How many channels it has.
    pub channels: u32,
    /// The average, and not the maximum.
    pub average: bool,
    /// The lowest and the highest result.
    pub limits: [i8; 2],
}

/// A tensor's zero point, and the multiplier and exponent that the `add` instruction gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the type's description names them")]
pub struct Scale {
    pub zero: i8,
    pub multiplier: u32,
    pub exponent: i8,
}

/// The sum of two tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Add {
    /// How many elements each has.
    pub count: u32,
    /// Of the first input, the second, and the sum.
    pub scales: [Scale; 3],
    /// The lowest and the highest result.
    pub limits: [i8; 2],
}

/// A change between pixel, channel order and block, pixel, channel order with 16 channels a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// How many pixels the tensor has: its height times its width.
    pub places: u32,
    /// How many channels it has.
    pub channels: u32,
    /// Into blocks, and not out of them.
    pub to_blocks: bool,
    /// What fills the last block up.
    pub pad: i8,
}
