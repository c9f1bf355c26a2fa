//! Compiles a whole model, as `docs/models.md` describes. Each layer is a job of its own, so the
//! device's counters are that layer's; SRAM carries tensors and weights from one to the next.

mod convolve;
mod emitter;
mod fuse;
mod geometry;
mod memory;
mod moves;
mod operand;
mod vector;
mod weights;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use firstlight_hsi::instruction::INSTRUCTION_BYTES;

use self::emitter::Emitter;
use self::fuse::Task;
use self::geometry::{Geometry, natural};
use self::memory::Memory;
use self::weights::Packed;
use crate::trial::{Form, Kernel, Layer, Multiplier, Plan, Step, Work};
use crate::{Add, Axis, Error, Pool};

/// The most that one tensor may have, and the most that those in DDR may have at one time.
pub const MAX_TENSOR_BYTES: u32 = 128 << 20;
/// The most that the instructions and the constants may have together.
pub const MAX_PLAN_BYTES: usize = 48 << 20;

/// A tensor, in row-major order. It has at least one element, and at most [`MAX_TENSOR_BYTES`].
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    /// What the model calls it.
    pub name: &'a str,
    /// Its type.
    pub form: Form,
    /// Its bytes, if the model gives them.
    pub constant: Option<&'a [u8]>,
}

/// Scales sums to INT8, as the `requant` instruction does.
#[derive(Clone, Debug)]
pub struct Rescale {
    /// Each output channel's bias, with the input's zero point folded in, and its multiplier.
    pub channels: Vec<(i32, Multiplier)>,
    /// To round once, and not twice.
    pub single: bool,
    /// The lowest and the highest result.
    pub limits: [i8; 2],
}

/// A convolution of a batch of images. A matrix product is one with a single line and a single tap.
#[derive(Clone, Debug)]
pub struct Filter<'a> {
    /// How many images there are.
    pub batch: u32,
    /// Down an image. It is padded with its zero point.
    pub y: Axis,
    /// Across it.
    pub x: Axis,
    /// How many groups the channels are in. An output sees only the inputs of its group.
    pub groups: u32,
    /// The input channels of a group.
    pub inputs: u32,
    /// The output channels of a group.
    pub outputs: u32,
    /// The weights, as INT8.
    pub weights: &'a [u8],
    /// The steps in them to the next output channel and to the next tap. That of an input is 1.
    pub strides: [u32; 2],
    /// Without this the output is the sums, as INT32.
    pub rescale: Option<Rescale>,
}

/// What a node computes.
#[derive(Clone, Debug)]
pub enum Op<'a> {
    /// A convolution or a matrix product.
    Filter(Filter<'a>),
    /// The pooling of each image in a batch.
    Pool(Pool),
    /// The sum of two tensors with as many elements.
    Add(Add),
    /// Each byte's entry in a table.
    Lookup(Box<[u8; 256]>),
    /// The scaled sum over the middle one of these three lengths, into which the input divides.
    Mean([u32; 3], Multiplier),
    /// The input, with this many places before it on each axis, among bytes of this value.
    Pad(Vec<u32>, i8),
    /// The inputs, side by side along this axis.
    Concatenate(usize),
    /// As many of the input's channels as the output has, from this one on.
    Channels(u32),
    /// The input, repeated along each axis on which its length is 1.
    Broadcast,
    /// The same bytes in another shape.
    Reshape,
    /// Something for the CPU.
    Cpu(Kernel),
}

impl Op<'_> {
    fn only_rearranges(&self) -> bool {
        matches!(self, Self::Pad(..) | Self::Concatenate(_) | Self::Broadcast | Self::Channels(_))
    }
}

/// A step of a layer.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    /// The number of its layer.
    pub layer: usize,
    /// What it computes.
    pub op: Op<'a>,
    /// The numbers of its input tensors, which are constants, the model's inputs or earlier outputs.
    pub inputs: Vec<usize>,
    /// The number of its output, which no other node has.
    pub output: usize,
}

/// A model whose shapes agree with its operators.
#[derive(Clone, Debug, Default)]
pub struct Graph<'a> {
    /// Its tensors.
    pub tensors: Vec<Tensor<'a>>,
    /// Each layer's operator, and its output unless that is known before the model runs.
    pub layers: Vec<(String, Option<usize>)>,
    /// In the order that they run.
    pub nodes: Vec<Node<'a>>,
    /// The numbers of its inputs.
    pub inputs: Vec<usize>,
    /// The numbers of its outputs. None is a constant.
    pub outputs: Vec<usize>,
}

/// A plan, with its instructions and its constants.
#[expect(missing_docs, reason = "the type's description names them")]
pub struct Compiled {
    pub plan: Plan,
    pub code: Vec<u8>,
    pub constants: Vec<u8>,
}

/// Why a model cannot be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Refusal {
    #[error("layer {0}: {1}")]
    Layer(usize, Error),
    #[error("it is too large: its tensors need more than {} MiB of DDR at once", MAX_TENSOR_BYTES >> 20)]
    Arena,
    #[error("it is too large: its weights and instructions have more than {} MiB", MAX_PLAN_BYTES >> 20)]
    Size,
}

impl Graph<'_> {
    /// Compiles it. The outputs of the `kept` layers are in DDR at the end of a run. That takes jobs
    /// of its own, and does not change the others' work.
    pub fn compile(&self, kept: &[usize]) -> Result<Compiled, Refusal> {
        let mut is_kept = alloc::vec![false; self.tensors.len()];
        kept.iter().filter_map(|&layer| self.layers[layer].1).for_each(|it| is_kept[it] = true);
        let tasks = fuse::tasks(self, &is_kept);
        let memory = Memory::plan(self, &tasks, &is_kept)?;
        let mut emitter = Emitter::new(self, &memory);
        let mut packed = Vec::new();
        for Task { node, .. } in &tasks {
            packed.push(match &node.op {
                Op::Filter(filter) => {
                    Some(Packed::new(filter, node.layer, &mut emitter.constants)?)
                }
                _ => None,
            });
        }
        let layers = self.layers.iter().map(|(operator, output)| Layer {
            operator: operator.clone(),
            name: output.map_or("", |tensor| self.tensors[tensor].name).into(),
            kept: output.filter(|&tensor| is_kept[tensor]).map(|tensor| memory.slot(self, tensor)),
            ..Layer::default()
        });
        let slots = |tensors: &[usize]| tensors.iter().map(|&it| memory.slot(self, it)).collect();
        let (inputs, outputs) = (slots(&self.inputs), slots(&self.outputs));
        let mut plan = Plan {
            arena: memory.arena,
            inputs,
            outputs,
            layers: layers.collect(),
            steps: Vec::new(),
        };

        let mut code = Vec::new();
        for (index, task @ &Task { ref node, counted, .. }) in tasks.iter().enumerate() {
            let layer = node.layer;
            let next = packed[index + 1..].iter().flatten().next().filter(|_| counted);
            let refusal = |error| Refusal::Layer(layer, error);
            let (program, layout_cycles) =
                emitter.task(task, packed[index].as_ref(), next).map_err(refusal)?;
            let rearranges = node.op.only_rearranges();
            if let Op::Cpu(kernel) = &node.op {
                let output = memory.slot(self, node.output);
                let work = Work::Cpu(kernel.clone(), slots(&node.inputs), output);
                plan.steps.push(Step { layer, counted, rearranges, work });
            } else if counted && !matches!(node.op, Op::Reshape) {
                if !node.inputs.is_empty() {
                    self.tally(node, &mut plan.layers[layer]);
                }
                plan.layers[layer].layout_cycles += if rearranges { 0 } else { layout_cycles };
            }
            let copy = emitter.keep(node.output).map_err(refusal)?;
            for (program, counted) in [(program, counted), (copy, false)] {
                for job in program.jobs() {
                    let first = code.len() / INSTRUCTION_BYTES;
                    code.extend(job.as_flattened());
                    let work = Work::Job(first..first + job.len());
                    plan.steps.push(Step { layer, counted, rearranges, work });
                }
            }
            if code.len() + emitter.constants.len() > MAX_PLAN_BYTES {
                return Err(Refusal::Size);
            }
        }
        Ok(Compiled { plan, code, constants: emitter.constants })
    }

    /// Notes the least work that a layer's last node on the NPU can be done with.
    fn tally(&self, node: &Node<'_>, layer: &mut Layer) {
        let tensors = node.inputs.iter().chain([&node.output]);
        layer.bytes = tensors.map(|&tensor| u64::from(self.form(tensor).count())).sum();
        if let Op::Filter(Filter { y, x, inputs, weights, .. }) = node.op {
            let factors = [self.form(node.output).count(), y.taps, x.taps, inputs];
            layer.macs = factors.map(u64::from).iter().product();
            layer.bytes += weights.len() as u64;
        }
    }
}
