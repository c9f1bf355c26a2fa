//! From a `.tflite` file to the compiler's graph, or to every reason why it cannot run.
//!
//! Shapes are worked out from the inputs', as LiteRT does: those in the file may be placeholders.
//! An operator whose inputs are all constants or shapes is computed here, before the model runs.

mod binary;
mod filters;
mod functions;
mod gathers;
mod importer;
mod nodes;
mod plain;
mod products;
mod reasons;
mod recurrent;
mod reductions;
mod shapes;
mod slices;
mod supported;
mod transposes;
mod windows;

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, anyhow, bail, ensure};
use firstlight_compiler::MAX_MODEL_BYTES;
use firstlight_compiler::graph::{Graph, Layer};
use firstlight_tflite::{MAX_OPERANDS, Model, Operator};

use self::importer::Importer;
use self::reasons::Reasons;
use self::supported::{SUPPORTED, Supported};

/// What the report calls the layer that stands for an input which is an output too.
const INPUT: &str = "INPUT";

/// Keeps the bytes that the importer makes, such as tables, for as long as the graph.
pub(crate) type Store = typed_arena::Arena<Vec<u8>>;

pub(crate) struct Imported<'a> {
    /// The file's tensors are its first, with the same numbers.
    pub graph: Graph<'a>,
    /// For an input that gives a shape, the only bytes that it may have.
    pub fixed_inputs: HashMap<usize, Vec<u8>>,
}

impl Importer<'_> {
    fn translate(&mut self) -> Result<()> {
        let Operator { name, inputs, outputs, unknown_option, .. } = self.operator.clone();
        let found = SUPPORTED.iter().find(|it| it.name == name);
        let &Supported { max_inputs, outputs: count, translate, .. } =
            found.with_context(|| format!("{name} is not supported"))?;
        ensure!(
            count.is_none_or(|it| it == outputs.len())
                && outputs.len() <= MAX_OPERANDS
                && inputs.len() <= max_inputs,
            "{name} has to have {}, and at most {max_inputs} inputs",
            count.map_or("some outputs", |it| ["no output", "one output"][it])
        );
        if let Some(field) = unknown_option {
            bail!("{name} sets option {field} of a schema that is newer than LiteRT 2.4.1's");
        }
        translate(self).and_then(|()| self.end_layer())
    }

    /// The tensors of one of the model's lists.
    fn listed_tensors(&self, list: &[i32], what: &str) -> Result<Vec<usize>> {
        ensure!(
            (1..=MAX_OPERANDS).contains(&list.len()),
            "it has {} {what}s, and may have 1 to {MAX_OPERANDS}",
            list.len()
        );
        list.iter().map(|&index| self.existing(Some(index))).collect()
    }
}

/// The layers that can run, and whose outputs the first refused ones read.
#[derive(Default)]
struct Frontier {
    /// For each tensor that a layer which can run computes, that layer.
    computed: HashMap<i32, usize>,
    lost: BTreeSet<i32>,
    layers: BTreeSet<usize>,
}

impl Frontier {
    fn note(&mut self, layer: usize, operator: &Operator<'_>, runs: bool, computes: bool) {
        let [inputs, outputs] = [operator.inputs, operator.outputs]
            .map(|it| Vec::from_iter(it.iter().take(MAX_OPERANDS)));
        if !runs || inputs.iter().any(|it| self.lost.contains(it)) {
            self.layers.extend(inputs.iter().filter_map(|it| self.computed.get(it)));
            self.lost.extend(outputs);
        } else if computes {
            self.computed.extend(outputs.into_iter().map(|tensor| (tensor, layer)));
        }
    }
}

pub(crate) fn graph<'a>(model: &'a Model<'a>, store: &'a Store) -> Result<Imported<'a>> {
    let mut reasons = Reasons::default();
    let weights: usize = model.tensors.iter().map(|source| source.data.len()).sum();
    if weights > MAX_MODEL_BYTES {
        let [has, limit] = [weights, MAX_MODEL_BYTES].map(|bytes| bytes.div_ceil(1 << 20));
        let why = anyhow!("it is too large: its weights have {has} MiB, and the limit is {limit}");
        reasons.note(None, Err::<(), _>(why));
    }
    let mut importer = Importer::new(model, store);
    let inputs = importer.listed_tensors(&model.inputs, "input")?;
    let outputs = importer.listed_tensors(&model.outputs, "output")?;
    importer.set_ends(inputs, outputs)?;
    let mut frontier = Frontier::default();
    for (layer, operator) in model.operators.iter().enumerate() {
        let name = if operator.is_cut { "UNUSED" } else { &operator.name };
        importer.graph.layers.push(Layer { operator: name.into(), output: None });
        if operator.is_cut {
            continue;
        }
        importer.operator = operator.clone();
        let result = importer.translate();
        frontier.note(
            layer,
            operator,
            result.is_ok(),
            importer.graph.layers[layer].output.is_some(),
        );
        reasons.note(Some(layer), result);
        // After a refusal, the file's shapes let the search for other reasons go on.
        for output in operator.outputs.iter().take(MAX_OPERANDS) {
            if let Ok(output) = importer.existing(Some(output)) {
                importer.ready[output] = true;
            }
        }
    }
    for &tensor in importer.graph.inputs.iter().chain(&importer.graph.outputs) {
        reasons.note(None, importer.check_input_or_output(tensor));
    }
    reasons.into_result(&frontier.layers)?;
    let Importer { mut graph, fixed_inputs, .. } = importer;
    // Results are compared by layer, so every output needs one.
    for &output in &graph.outputs {
        if !graph.layers.iter().any(|layer| layer.output == Some(output)) {
            let writer = graph.nodes.iter().find(|node| node.output == output);
            let operator =
                writer.map_or(INPUT.into(), |it| graph.layers[it.layer].operator.clone());
            graph.layers.push(Layer { operator, output: Some(output) });
        }
    }
    Ok(Imported { graph, fixed_inputs })
}
