//! Code generation: each group becomes a program of its own, so the device's counters are that group's.
//! SRAM carries tensors and prefetched weights from one program to the next.

mod blocks;
mod cache;
mod convolution;
mod elementwise;
mod emitter;
mod layout;
mod mean;
mod opening;
mod pool;
mod products;
mod rearrange;
mod rows;
pub(crate) mod search;
mod walk;

use alloc::vec::Vec;

use firstlight_hsi::Geometry;
use firstlight_protocol::bundle::CpuOp;

use self::convolution::Convolution;
use self::emitter::{Buffers, Emitter, Operand};
use self::rows::{Argument, Step};
use self::search::Choose;
use crate::constants::Constants;
use crate::error::{Budget, Error, ModelError};
use crate::fuse::{Group, Kind};
use crate::graph::{Graph, Op};
use crate::memory::MemoryPlan;
use crate::program::Program;
use crate::sram::{Sections, Sram};
use crate::task::{RowOp, Task, Unit};
use crate::tile::Shape;
use crate::weights::Weights;

/// A graph, and what has been decided about it.
pub(crate) struct Planned<'a> {
    graph: &'a Graph<'a>,
    groups: &'a [Group<'a>],
    pub memory: MemoryPlan,
    /// For each tensor that a convolution computes, that one's.
    weights: Vec<Option<Weights>>,
}

/// Generates the programs of a graph's groups, which it has to be asked for in order.
pub(crate) struct Generator<'a> {
    pub planned: Planned<'a>,
    pub emitter: Emitter<'a>,
    /// Whether the weights of the next convolution that counts have been prefetched.
    has_prefetched: bool,
}

impl Planned<'_> {
    fn operand(&self, tensor: usize, shape: Shape) -> Operand {
        let (location, zero_point) =
            (self.memory.location(tensor), self.graph.ty(tensor).zero_point);
        Operand {
            location,
            shape,
            zero_point,
            is_constant: self.graph.tensors[tensor].constant().is_some(),
        }
    }

    fn operand_of(&self, group: &Group<'_>, task: &Task<'_>, tensor: usize) -> Operand {
        self.operand(tensor, group.shape_of(self.graph, task, tensor))
    }

    /// The group's tasks on rows.
    fn steps(&self, group: &Group<'_>, emitter: &mut Emitter<'_>) -> Vec<Step> {
        let mut steps = Vec::new();
        for task @ Task { node, .. } in
            group.tasks.iter().filter(|task| matches!(task.unit, Unit::Rows))
        {
            let shape = |tensor| group.shape_of(self.graph, task, tensor);
            let argument = |&tensor: &usize| match group.writer(self.memory.owners[tensor]) {
                Some(place) => Argument::Earlier(place, shape(tensor)),
                None => Argument::Tensor(self.operand(tensor, shape(tensor))),
            };
            let tensors = [node.inputs[0], node.inputs[node.inputs.len() - 1], node.output];
            let zeros = tensors.map(|tensor| self.graph.ty(tensor).zero_point);
            let arguments = node.inputs.iter().map(argument).collect();
            steps.extend(
                RowOp::of(&node.op)
                    .map(|op| emitter.step(op, arguments, zeros, shape(node.output))),
            );
        }
        steps
    }

    /// Emits a group's first task, or one of its siblings, with all that follow it to give `output`.
    fn emit(
        &self,
        group: &Group<'_>,
        task: &Task<'_>,
        output: &Operand,
        emitter: &mut Emitter<'_>,
    ) -> Result<(), Error> {
        let (node, last) = (&*task.node, &group.tasks[group.tasks.len() - 1]);
        let inputs = Vec::from_iter(node.inputs.iter().map(|&it| self.operand_of(group, task, it)));
        // These two have instructions of their own, for tensors whose pixels follow each other.
        let is_plain = group.tasks.len() == 1
            && inputs.iter().chain([output]).all(|it| it.location.pixel_bytes.is_none());
        match (&node.op, &task.unit, &last.unit) {
            (Op::Add(add), ..) if is_plain => emitter.add(add, &inputs, output),
            (Op::Lookup(table), ..) if is_plain => emitter.lookup(table, &inputs, output),
            (_, Unit::Rows, _) => {
                let steps = self.steps(group, emitter);
                emitter.rows(&steps, group.frame, output)
            }
            (_, Unit::Products(scores), Unit::Products(mix)) if group.kind == Kind::Attention => {
                let (steps, values) =
                    (self.steps(group, emitter), self.operand_of(group, last, last.node.inputs[1]));
                emitter.attend([scores, mix], &steps, [&inputs[0], &inputs[1], &values], output)
            }
            (_, Unit::Products(products), _) => {
                emitter.products(products, [&inputs[0], &inputs[1]], output)
            }
            (Op::Conv(conv), ..) => {
                let then = &self.steps(group, emitter);
                emitter.convolve(&Convolution {
                    conv,
                    weights: self.weights[node.output].as_ref().expect("a convolution has weights"),
                    input: &inputs[0],
                    output,
                    zero_point: self.graph.ty(node.output).zero_point,
                    then,
                    image: Shape {
                        rows: conv.y.outputs()?,
                        columns: conv.x.outputs()?,
                        channels: 1,
                    },
                })
            }
            (Op::Mean { multiplier, .. }, ..) => emitter.mean(*multiplier, &inputs[0], output),
            (Op::Pool(pool), ..) => emitter.pool(pool, &inputs[0], output),
            (Op::Layout(layout), ..) => emitter.change_layout(layout, &inputs[0], output),
            (Op::Cpu(CpuOp::Copy(walk)), ..) => emitter.walk(walk, &inputs[0], output),
            _ => {
                let copied = node.inputs.iter().zip(inputs);
                let copied = copied.map(|(&tensor, input)| {
                    (!self.memory.lies_in(tensor, node.output)).then_some(input)
                });
                emitter.rearrange(self.graph, node, &Vec::from_iter(copied), output)
            }
        }
    }
}

impl<'a> Generator<'a> {
    /// Plans the memory and cuts the weights. The `preserved` tensors get a place in DDR.
    pub(crate) fn new(
        graph: &'a Graph<'a>,
        groups: &'a [Group<'a>],
        preserved: &[usize],
        geometry: Geometry,
        budget: Budget,
        choose: Choose<'a>,
    ) -> Result<Self, ModelError> {
        let mut constants = Constants { bytes: Vec::new(), limit: budget.model_bytes };
        let memory = MemoryPlan::new(graph, groups, preserved, &mut constants, Sram::of(geometry))?;
        let mut weights = Vec::from_iter(graph.tensors.iter().map(|_| None));
        for Task { node, .. } in groups.iter().flat_map(|group| &group.tasks) {
            if let (Op::Conv(conv), None) = (&node.op, &weights[node.output]) {
                weights[node.output] =
                    Some(Weights::new(conv, node.layer, &mut constants, geometry)?);
            }
        }
        Ok(Self {
            planned: Planned { graph, groups, memory, weights },
            emitter: Emitter::new(constants, geometry, budget.node_instructions, choose),
            has_prefetched: false,
        })
    }

    /// The program of the group at this index. It is empty if the NPU has nothing to do.
    pub(crate) fn program(&mut self, index: usize) -> Result<Program, Error> {
        let Self { planned, emitter, has_prefetched } = self;
        let Planned { graph, groups, memory, weights } = &*planned;
        let (group, sram) = (&groups[index], emitter.sram);
        let (first, outputs) = (group.first(), group.outputs(graph));
        let is_in_ddr = |tensor| memory.location(tensor).sram.is_none();
        // Two inputs from DDR share a section, so that their next tiles can arrive in another.
        let shares = matches!(first.node.op, Op::Add(_) | Op::Concatenate { .. })
            || group.kind == Kind::Rows;
        let loaded =
            group.inputs(graph, &memory.owners).iter().filter(|it| is_in_ddr(it.tensor)).count();
        let patch_bytes = if shares && loaded > 1 { sram.half_buffer } else { sram.buffer };
        emitter.begin_group(
            patch_bytes,
            outputs.iter().any(|it| is_in_ddr(it.tensor)),
            memory.spare_sections(index),
        );
        emitter.layer = first.node.layer;
        if let Unit::Cpu = first.unit {
            return emitter.builder.finish();
        }
        // A group that does not count leaves the next one's figures as they would be without it.
        let (choose, choices) = (emitter.choose, emitter.choices.len());
        if !group.counted {
            emitter.choose = &|_, _| 0;
        }
        for (written, task) in outputs.iter().zip(&group.tasks) {
            let output = planned.operand(written.tensor, written.shape);
            if output.location.pixel_bytes.is_none() {
                emitter.fill_border(output.location)?;
            }
            planned.emit(group, task, &output, emitter)?;
        }
        let moves_nothing = emitter.builder.is_empty();
        if !group.counted {
            (emitter.choose, emitter.buffers) = (choose, Buffers::empty(sram));
            emitter.choices.truncate(choices);
        }
        let mut later = groups[index + 1..].iter().filter(|it| it.counted);
        let next = later.find_map(|it| weights[it.first().node.output].as_ref());
        *has_prefetched |= group.counted && !moves_nothing;
        if let Some(next) = next.filter(|_| *has_prefetched && !(moves_nothing && group.counted)) {
            emitter.prefetch(next)?;
        }
        emitter.builder.finish()
    }

    /// The program that copies a group's outputs to the places where they are preserved, if it needs one.
    pub(crate) fn preserve(&mut self, index: usize) -> Result<Program, Error> {
        let Planned { graph, groups, memory, .. } = &self.planned;
        self.emitter.begin_group(self.emitter.sram.buffer, false, Sections::NONE);
        for written in groups[index].outputs(graph) {
            let (tensor, location) = (written.tensor, memory.location(written.tensor));
            let Some(copy) = memory.copy_of(tensor) else { continue };
            let is_flat = location.border.is_none() && location.pixel_bytes.is_none();
            let shape = if is_flat { Shape::flat(graph.ty(tensor).bytes()) } else { written.shape };
            self.emitter.copy_to_ddr(&self.planned.operand(tensor, shape), copy)?;
        }
        self.emitter.builder.finish()
    }
}
