//! The front end for a whole model, which `docs/models.md` describes.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::Geometry;
use firstlight_hsi::instruction::INSTRUCTION_BYTES;
use firstlight_protocol::bundle::{DdrTensor, ExecutionPlan, Layer, Step, Work};

use crate::codegen::Generator;
use crate::error::{Budget, ModelError};
use crate::fuse::{FusedNode, fuse};
use crate::graph::{Graph, Node, Op};
use crate::memory::MemoryPlan;
use crate::tile::DdrAddress;

/// A model's plan, with its instructions and its constants.
#[expect(missing_docs, reason = "the type's description names them")]
pub struct CompiledModel {
    pub plan: ExecutionPlan,
    pub code: Vec<u8>,
    pub constants: Vec<u8>,
}

impl Graph<'_> {
    /// Compiles it for an NPU of this geometry. The outputs of the `preserved_layers` are in DDR at
    /// the end of a run. Copying them there takes jobs of its own, and changes no other job's work.
    pub fn compile(
        &self,
        preserved_layers: &[usize],
        geometry: Geometry,
    ) -> Result<CompiledModel, ModelError> {
        self.compile_within(preserved_layers, geometry, Budget::FULL)
    }

    /// The same for a caller with little memory. It fails as soon as it is over the `budget`.
    pub fn compile_within(
        &self,
        preserved_layers: &[usize],
        geometry: Geometry,
        budget: Budget,
    ) -> Result<CompiledModel, ModelError> {
        if self.nodes.len() > budget.nodes {
            return Err(ModelError::Size);
        }
        let preserved =
            Vec::from_iter(preserved_layers.iter().filter_map(|&it| self.layers[it].output));
        let mut is_preserved = vec![false; self.tensors.len()];
        preserved.iter().for_each(|&tensor| is_preserved[tensor] = true);
        let nodes = fuse(self, &is_preserved);
        let mut generator = Generator::new(self, &nodes, &preserved, geometry, budget)?;
        let in_ddr = |tensor| self.in_ddr(&generator.memory, tensor);
        let mut plan = self.plan_without_steps(generator.memory.arena_bytes, &preserved, &in_ddr);

        // A vector that grows leaves holes in a small heap. A large one maps only the pages in use.
        let mut code = Vec::with_capacity(budget.model_bytes);
        for (index, &FusedNode { ref node, counted, .. }) in nodes.iter().enumerate() {
            let (layer, rearranges) = (node.layer, node.op.only_rearranges());
            let refused = |error| ModelError::Layer { layer, error };
            let program = generator.program(index).map_err(refused)?;
            if let Op::Cpu(op) = &node.op {
                let in_ddr = |&tensor: &usize| self.in_ddr(&generator.memory, tensor);
                let (inputs, output) =
                    (node.inputs.iter().map(in_ddr).collect(), in_ddr(&node.output));
                let work = Work::Cpu { op: op.clone(), inputs, output };
                plan.steps.push(Step { layer, counted, rearranges, work });
            } else if counted && !matches!(node.op, Op::Reshape) {
                if !node.inputs.is_empty() {
                    self.note_least_work(node, &mut plan.layers[layer]);
                }
                if !rearranges {
                    plan.layers[layer].layout_cycles += generator.emitter.layout_cycles;
                }
            }
            let copy = generator.preserve(node.output).map_err(refused)?;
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
        Ok(CompiledModel { plan, code, constants: generator.emitter.constants.bytes })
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
            memory.location(tensor).ddr.expect("the CPU's tensors are in DDR");
        DdrTensor { region, offset, ty: self.ty(tensor).clone() }
    }

    /// Gives a layer the MACs and the bytes of this node, for its roofline. Its last node counts.
    pub(crate) fn note_least_work(&self, node: &Node<'_>, layer: &mut Layer) {
        let tensors = node.inputs.iter().chain([&node.output]);
        layer.bytes = tensors.map(|&tensor| u64::from(self.ty(tensor).count())).sum();
        if let Op::Conv(conv) = &node.op {
            let terms = u64::from(conv.taps()) * u64::from(conv.group_inputs);
            layer.macs = terms * u64::from(self.ty(node.output).count());
            layer.bytes += terms * u64::from(conv.output_channels);
        }
    }
}
