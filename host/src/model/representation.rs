//! The two forms in which a bundle carries a model.

use anyhow::{Context, Result, anyhow};
use firstlight_compiler::CompiledModel;
use firstlight_compiler::graph::{Graph, Node, Op, Tensor};
use firstlight_hsi::instruction::Instruction;
use firstlight_protocol::bundle::{
    Bytes, CpuOp, ElementType, ModelData, ModelTest, Payload, Programs, Section, Step, TensorType,
    Work,
};

use super::tuning::Tilings;

pub(crate) enum Representation<'a> {
    /// For our NPU, at one geometry.
    Programs(CompiledModel),
    /// For any board.
    Graph(Graph<'a>),
}

impl<'a> Representation<'a> {
    /// Prepares a model so that these layers can be compared: for this `npu`, or for any board.
    pub(crate) fn new(
        graph: &Graph<'a>,
        compared: &[usize],
        npu: Option<&Tilings>,
    ) -> Result<Self> {
        if let Some(tilings) = npu {
            return Ok(Self::Programs(tilings.compile(graph, compared)?));
        }
        // The firmware lays it out again. This refuses one that is too large before it boots.
        graph.lay_out(compared)?;
        Ok(Self::Graph(trimmed(graph)))
    }

    pub(crate) fn encode(&self, data: ModelData<'_>) -> Result<Vec<u8>> {
        let encoded = match self {
            Self::Programs(CompiledModel { plan, code, constants, .. }) => {
                let [code, constants] = [code, constants].map(|it| Bytes::new(it));
                ModelTest { model: Programs { plan: plan.clone(), code, constants }, data }.encode()
            }
            Self::Graph(graph) => {
                ModelTest { model: graph.stored().context("it is not a model's graph")?, data }
                    .encode()
            }
        };
        encoded.map_err(|why| anyhow!("cannot encode the model: {why}"))
    }

    /// Whether it has a type, an operator or an instruction that bundles had not before version 4.
    pub(crate) fn needs_version_4(&self) -> bool {
        use CpuOp::{Dequantise, Mean, Mul, Quantise, Requantise, Softmax};
        use ElementType::{Int16, Int64, Uint8Less128};
        let is_new_type = |ty: &TensorType| matches!(ty.element, Int16 | Int64 | Uint8Less128);
        let is_new_op = |op: &CpuOp| {
            !matches!(
                op,
                Quantise
                    | Dequantise
                    | Mul { .. }
                    | Mean { .. }
                    | Softmax { .. }
                    | Requantise { .. }
            )
        };
        match self {
            Self::Graph(Graph { tensors, nodes, .. }) => {
                let is_new = |node: &Node<'_>| match &node.op {
                    Op::Conv(conv) => conv.weight_offset != 0 || conv.y.taps.max(conv.x.taps) > 255,
                    Op::Cpu(op) => is_new_op(op),
                    _ => false,
                };
                tensors.iter().any(|it| is_new_type(&it.ty)) || nodes.iter().any(is_new)
            }
            Self::Programs(CompiledModel { plan, code, .. }) => {
                let is_new = |step: &Step| match &step.work {
                    Work::Cpu { op, inputs, output } => {
                        is_new_op(op) || inputs.iter().chain([output]).any(|it| is_new_type(&it.ty))
                    }
                    Work::Npu(job) => {
                        let mut instructions = code.as_chunks().0[job.clone()].iter();
                        instructions.any(|it| {
                            Instruction::decode(it).is_ok_and(|it| it.operation.since() > 0)
                        })
                    }
                };
                let preserved = plan.layers.iter().filter_map(|layer| layer.preserved.as_ref());
                let mut tensors = preserved.chain(&plan.inputs).chain(&plan.outputs);
                tensors.any(|it| is_new_type(&it.ty)) || plan.steps.iter().any(is_new)
            }
        }
    }

    /// The section for what [`encode`](Self::encode) gave.
    pub(crate) fn section<'b>(&self, encoded: &'b [u8]) -> Section<'b> {
        match self {
            Self::Programs(_) => Section::Model(encoded),
            Self::Graph(_) => Section::Graph(encoded),
        }
    }
}

/// The graph with only the tensors that its nodes use, since weights and biases are in the nodes
/// too, and with only as much of each name as a report shows.
fn trimmed<'a>(graph: &Graph<'a>) -> Graph<'a> {
    let mut trimmed = Graph { tensors: Vec::new(), ..graph.clone() };
    let Graph { tensors, layers, nodes, inputs, outputs } = &mut trimmed;
    let of_nodes = nodes.iter_mut().flat_map(|it| it.inputs.iter_mut().chain([&mut it.output]));
    let of_layers = layers.iter_mut().filter_map(|layer| layer.output.as_mut());
    let mut new_indices = vec![None; graph.tensors.len()];
    for index in inputs.iter_mut().chain(of_nodes).chain(of_layers).chain(outputs) {
        let tensor = &graph.tensors[*index];
        *index = *new_indices[*index].get_or_insert_with(|| {
            let name = tensor.name.split_once(';').map_or(tensor.name, |(first, _)| first);
            tensors.push(Tensor { name, ..tensor.clone() });
            tensors.len() - 1
        });
    }
    trimmed
}
