//! From a `.tflite` file to the compiler's graph, or to every reason why it cannot run.
//!
//! Shapes are worked out from the inputs', as LiteRT does: those in the file may be placeholders.

mod arithmetic;
mod fold;
mod importer;
mod reasons;
mod shapes;
mod windows;

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use firstlight_compiler::MAX_MODEL_BYTES;
use firstlight_compiler::graph::{Graph, Layer, Source, Tensor};
use firstlight_tflite::schema::activation;
use firstlight_tflite::{self as tflite, MAX_OPERANDS, Model, Operator, Vector};

use self::importer::{Importer, checked, tensor_type};
use self::reasons::{Mismatch, Reasons};

const MAX_RANK: usize = 6;
/// What the report calls the layer that stands for an input which is an output too.
const INPUT: &str = "INPUT";

type Translation = fn(&mut Importer<'_>) -> Result<()>;

/// An operator that can be imported.
struct Supported {
    name: &'static str,
    max_inputs: usize,
    /// Adds it to the graph, or works its result out.
    translate: Translation,
}

const fn supported(name: &'static str, max_inputs: usize, translate: Translation) -> Supported {
    Supported { name, max_inputs, translate }
}

const SUPPORTED: [Supported; 22] = [
    supported("ADD", 2, arithmetic::add),
    supported("AVERAGE_POOL_2D", 1, |it| windows::pool(it, true)),
    supported("CONCATENATION", MAX_OPERANDS, shapes::concatenation),
    supported("CONV_2D", 3, |it| windows::convolution(it, false)),
    supported("DEPTHWISE_CONV_2D", 3, |it| windows::convolution(it, true)),
    supported("DEQUANTIZE", 1, arithmetic::dequantise),
    supported("EXPAND_DIMS", 2, shapes::expand_dims),
    supported("FULLY_CONNECTED", 3, windows::fully_connected),
    supported("LOGISTIC", 1, |it| arithmetic::function(it, |x| 1.0 / (1.0 + (-x).exp()))),
    supported("MAX_POOL_2D", 1, |it| windows::pool(it, false)),
    supported("MEAN", 2, arithmetic::mean),
    supported("MUL", 2, arithmetic::mul),
    supported("PAD", 3, shapes::pad),
    supported("PADV2", 3, shapes::pad),
    supported("QUANTIZE", 1, arithmetic::quantise),
    supported("RELU", 1, |it| arithmetic::rectify(it, activation::RELU)),
    supported("RELU6", 1, |it| arithmetic::rectify(it, activation::RELU6)),
    supported("RELU_N1_TO_1", 1, |it| arithmetic::rectify(it, activation::RELU_N1_TO_1)),
    supported("RESHAPE", 2, shapes::reshape),
    supported("SOFTMAX", 1, arithmetic::softmax),
    supported("SQUEEZE", 1, shapes::squeeze),
    supported("TANH", 1, |it| arithmetic::function(it, f32::tanh)),
];

impl Importer<'_> {
    fn translate(&mut self) -> Result<()> {
        let Operator { name, inputs, outputs, unknown_option, .. } = self.operator.clone();
        let on_shapes = fold::operator(self);
        let on_values = SUPPORTED.iter().find(|it| it.name == name);
        let &Supported { max_inputs, translate, .. } =
            on_shapes.or(on_values).with_context(|| format!("{name} is not supported"))?;
        ensure!(
            outputs.len() == 1 && inputs.len() <= max_inputs,
            "{name} has to have one output, and at most {max_inputs} inputs"
        );
        if let Some(field) = unknown_option {
            bail!("{name} sets option {field} of a schema that is newer than LiteRT 2.4.1's");
        }
        match on_shapes {
            Some(_) => translate(self).with_context(|| format!("{name} on shapes")),
            None => translate(self),
        }
    }
}

pub(crate) fn graph<'a>(model: &Model<'a>) -> Result<Graph<'a>> {
    let Model { tensors: sources, operators, .. } = model;
    let tensors = Vec::from_iter(sources.iter().map(|source| Tensor {
        name: source.name,
        ty: tensor_type(source),
        source: (!source.data.is_empty()).then_some(Source::Constant(source.data)),
    }));
    let is_empty =
        |source: &tflite::Tensor<'_>| source.shape.iter().take(MAX_RANK).any(|it| it == 0);
    let mut importer = Importer {
        ready: sources.iter().map(|source| !source.data.is_empty() || is_empty(source)).collect(),
        graph: Graph { tensors, ..Graph::default() },
        sources: sources.clone(),
        integers: HashMap::new(),
        operator: Operator::default(),
    };
    let mut reasons = Reasons::default();
    let weights: usize = importer.sources.iter().map(|source| source.data.len()).sum();
    if weights > MAX_MODEL_BYTES {
        let [has, limit] = [weights, MAX_MODEL_BYTES].map(|bytes| bytes.div_ceil(1 << 20));
        let why = anyhow!("it is too large: its weights have {has} MiB, and the limit is {limit}");
        reasons.note(None, Err::<(), _>(why));
    }
    let tensor_list = |importer: &Importer<'_>, list: Vector<'_, i32>, what: &str| {
        ensure!((1..=MAX_OPERANDS).contains(&list.len()), "it has {} {what}s", list.len());
        (0..list.len()).map(|place| importer.index(list, place)).collect::<Result<Vec<_>>>()
    };
    importer.graph.inputs = tensor_list(&importer, model.inputs, "input")?;
    importer.graph.outputs = tensor_list(&importer, model.outputs, "output")?;
    for &input in &importer.graph.inputs {
        ensure!(
            !std::mem::replace(&mut importer.ready[input], true),
            "it is damaged: an input is taken"
        );
    }
    for (layer, operator) in operators.iter().cloned().enumerate() {
        importer.graph.layers.push(Layer { operator: operator.name.clone(), output: None });
        let outputs = operator.outputs;
        importer.operator = operator;
        reasons.note(Some(layer), importer.translate());
        // After a refusal, the file's shapes let the search for other reasons go on.
        for place in 0..outputs.len().min(MAX_OPERANDS) {
            if let Ok(output) = importer.index(outputs, place) {
                importer.ready[output] = true;
            }
        }
    }
    for &tensor in importer.graph.inputs.iter().chain(&importer.graph.outputs) {
        reasons.note(None, importer.check_input_or_output(tensor));
    }
    reasons.into_result()?;
    let mut graph = importer.graph;
    // Results are compared by layer, so every output needs one.
    let passed_on = graph.inputs.iter().filter(|input| graph.outputs.contains(input));
    graph
        .layers
        .extend(passed_on.map(|&input| Layer { operator: INPUT.into(), output: Some(input) }));
    Ok(graph)
}
