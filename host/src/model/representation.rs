//! The two forms in which a bundle carries a model.

use anyhow::{Context, Result, anyhow};
use firstlight_compiler::CompiledModel;
use firstlight_compiler::graph::{Graph, Tensor};
use firstlight_hsi::Geometry;
use firstlight_protocol::bundle::{Bytes, ModelData, ModelTest, Payload, Programs, Section};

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
        npu: Option<Geometry>,
    ) -> Result<Self> {
        if let Some(geometry) = npu {
            return Ok(Self::Programs(graph.compile(compared, geometry)?));
        }
        // The firmware lays it out again. This refuses one that is too large before it boots.
        graph.lay_out(compared)?;
        Ok(Self::Graph(trimmed(graph)))
    }

    pub(crate) fn encode(&self, data: ModelData<'_>) -> Result<Vec<u8>> {
        let encoded = match self {
            Self::Programs(CompiledModel { plan, code, constants }) => {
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
