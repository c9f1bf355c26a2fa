//! The front end for a whole model, which `docs/models.md` describes.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::Geometry;
use firstlight_hsi::instruction::INSTRUCTION_BYTES;
use firstlight_protocol::bundle::{CpuOp, DdrTensor, ExecutionPlan, Layer, Step, Work};

use crate::codegen::Generator;
use crate::codegen::search::{Choice, Choose};
use crate::error::{Budget, ModelError};
use crate::fuse::{Group, fuse};
use crate::graph::{Graph, Node, Op};
use crate::memory::MemoryPlan;
use crate::task::{Task, Unit};
use crate::tile::DdrAddress;

/// A model for one NPU.
pub struct CompiledModel {
    /// Its steps and its tensors.
    pub plan: ExecutionPlan,
    /// Its instructions.
    pub code: Vec<u8>,
    /// Its weights, parameters and tables.
    pub constants: Vec<u8>,
    /// The tilings that it was given where there were several, in order.
    pub choices: Vec<Choice>,
    /// For each layer, the cycles that the cost model expects the NPU to take.
    pub estimates: Vec<u64>,
}

impl Graph<'_> {
    /// Compiles it for an NPU of this geometry. The outputs of the `preserved_layers` are in DDR at
    /// the end of a run. Copying them there takes jobs of its own, and changes no other job's work.
    pub fn compile(
        &self,
        preserved_layers: &[usize],
        geometry: Geometry,
    ) -> Result<CompiledModel, ModelError> {
        self.compile_with(preserved_layers, geometry, Budget::FULL, &|_, _| 0)
    }

    /// The same with the tilings that the caller picks. It fails as soon as it is over the `budget`.
    pub fn compile_with(
        &self,
        preserved_layers: &[usize],
        geometry: Geometry,
        budget: Budget,
        choose: Choose<'_>,
    ) -> Result<CompiledModel, ModelError> {
        if self.nodes.len() > budget.nodes {
            return Err(ModelError::Size);
        }
        let preserved =
            Vec::from_iter(preserved_layers.iter().filter_map(|&it| self.layers[it].output));
        let owners = self.owners();
        let groups = fuse(self, &owners, &preserved, geometry);
        let mut generator = Generator::new(self, &groups, &preserved, geometry, budget, choose)?;
        let memory = &generator.planned.memory;
        let mut plan =
            self.plan_without_steps(memory.arena_bytes, &preserved, &|it| self.in_ddr(memory, it));

        // A vector that grows leaves holes in a small heap. A large one maps only the pages in use.
        let (mut code, mut estimates) =
            (Vec::with_capacity(budget.model_bytes), vec![0; self.layers.len()]);
        for (index, group @ &Group { counted, .. }) in groups.iter().enumerate() {
            let Task { node, unit } = group.first();
            let (layer, rearranges) = (node.layer, node.op.only_rearranges());
            let refused = |error| ModelError::Layer { layer, error };
            let program = generator.program(index).map_err(refused)?;
            if let (Op::Cpu(op), Unit::Cpu) = (&node.op, unit) {
                let in_ddr = |&tensor: &usize| self.in_ddr(&generator.planned.memory, tensor);
                let (inputs, output) =
                    (node.inputs.iter().map(in_ddr).collect(), in_ddr(&node.output));
                let work = Work::Cpu { op: op.clone(), inputs, output };
                plan.steps.push(Step { layer, counted, rearranges: false, work });
            }
            if counted {
                let figures = &mut plan.layers[layer];
                self.note_least_work(group, &owners, program.estimated_cycles > 0, figures);
                figures.layout_cycles +=
                    if rearranges { 0 } else { generator.emitter.layout_cycles };
                estimates[layer] += program.estimated_cycles;
            }
            let copy = generator.preserve(index).map_err(refused)?;
            for (program, counted) in [(program, counted), (copy, false)] {
                for job in program.jobs() {
                    let first = code.len() / INSTRUCTION_BYTES;
                    generator.emitter.constants.check_room(code.len() + size_of_val(job))?;
                    code.extend(job.as_flattened());
                    let work = Work::Npu(first..first + job.len());
                    plan.steps.push(Step { layer, counted, rearranges, work });
                }
            }
        }
        let (constants, choices) = (generator.emitter.constants.bytes, generator.emitter.choices);
        Ok(CompiledModel { plan, code, constants, choices, estimates })
    }

    pub(crate) fn plan_without_steps(
        &self,
        arena_bytes: u32,
        preserved: &[usize],
        in_ddr: &dyn Fn(usize) -> DdrTensor,
    ) -> ExecutionPlan {
        let in_ddr = |&tensor: &usize| in_ddr(tensor);
        let layers = self.layers.iter().map(|layer| Layer {
            operator: layer.operator.clone(),
            name: layer.output.map_or("", |tensor| self.tensors[tensor].name).into(),
            preserved: layer
                .output
                .as_ref()
                .filter(|tensor| preserved.contains(tensor))
                .map(in_ddr),
            ..Layer::default()
        });
        ExecutionPlan {
            arena_bytes,
            inputs: self.inputs.iter().map(in_ddr).collect(),
            outputs: self.outputs.iter().map(in_ddr).collect(),
            layers: layers.collect(),
            steps: Vec::new(),
        }
    }

    /// Where a tensor is that the CPU uses.
    fn in_ddr(&self, memory: &MemoryPlan, tensor: usize) -> DdrTensor {
        let DdrAddress { region, offset } =
            memory.in_ddr(tensor).expect("the CPU's tensors are in DDR");
        DdrTensor { region, offset, ty: self.ty(tensor).clone() }
    }

    /// The multiply-accumulates in a node's definition.
    pub(crate) fn macs(&self, node: &Node<'_>) -> u64 {
        let terms = match node.op {
            Op::Conv(ref conv) => conv.taps() * conv.group_inputs,
            Op::Cpu(CpuOp::BatchMatmul { transposed, .. }) => self
                .ty(node.inputs[0])
                .shape
                .iter()
                .rev()
                .nth(transposed[0].into())
                .copied()
                .unwrap_or(0),
            _ => 0,
        };
        u64::from(terms) * u64::from(self.ty(node.output).count())
    }

    /// Gives a layer the MACs and the bytes of a group, for its roofline. Its largest group counts.
    fn note_least_work(
        &self,
        group: &Group<'_>,
        owners: &[usize],
        is_on_npu: bool,
        layer: &mut Layer,
    ) {
        let (mut macs, mut bytes) = (0, 0);
        for Task { node, unit } in &group.tasks {
            macs += match unit {
                Unit::Products(it) => u64::from(it.k) * u64::from(self.ty(node.output).count()),
                _ => self.macs(node),
            };
            if let Op::Conv(conv) = &node.op {
                bytes +=
                    u64::from(conv.taps() * conv.group_inputs) * u64::from(conv.output_channels);
            }
        }
        let mut tensors = Vec::from_iter(
            group.inputs(self, owners).iter().chain(&group.outputs(self)).map(|it| it.tensor),
        );
        // Siblings read their input once.
        tensors.dedup();
        bytes += tensors.iter().map(|&it| u64::from(self.ty(it).count())).sum::<u64>();
        (layer.macs, layer.bytes) =
            (layer.macs.max(macs), layer.bytes.max(if is_on_npu { bytes } else { 0 }));
    }
}
