//! From a `.tflite` file to the compiler's graph, or to every reason why it cannot run.
//!
//! Shapes are worked out from the inputs', as LiteRT does: those in the file may be placeholders.

mod arithmetic;
mod importer;
mod reasons;
mod shapes;
mod windows;

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use firstlight_compiler::graph::{Graph, MAX_PLAN_BYTES, Tensor};
use flatbuffers::Vector;

use self::importer::{Importer, checked, form};
use self::reasons::{Mismatch, Reasons};
use super::schema::{self, File, Operator};

const MAX_LAYERS: usize = 2000;
const MAX_TENSORS: usize = 10 * MAX_LAYERS;
const MAX_RANK: usize = 6;
const MAX_OPERANDS: usize = 256;

type Translation = fn(&mut Importer<'_>) -> Result<()>;

const SUPPORTED: [(&str, Translation); 22] = [
    ("ADD", arithmetic::add),
    ("AVERAGE_POOL_2D", |it| windows::pool(it, true)),
    ("CONCATENATION", shapes::concatenation),
    ("CONV_2D", |it| windows::convolution(it, false)),
    ("DEPTHWISE_CONV_2D", |it| windows::convolution(it, true)),
    ("DEQUANTIZE", arithmetic::dequantise),
    ("EXPAND_DIMS", shapes::expand_dims),
    ("FULLY_CONNECTED", windows::fully_connected),
    ("LOGISTIC", |it| arithmetic::function(it, |x| 1.0 / (1.0 + (-x).exp()))),
    ("MAX_POOL_2D", |it| windows::pool(it, false)),
    ("MEAN", arithmetic::mean),
    ("MUL", arithmetic::mul),
    ("PAD", shapes::pad),
    ("PADV2", shapes::pad),
    ("QUANTIZE", arithmetic::quantise),
    ("RELU", |it| arithmetic::rectify(it, 1)),
    ("RELU6", |it| arithmetic::rectify(it, 3)),
    ("RELU_N1_TO_1", |it| arithmetic::rectify(it, 2)),
    ("RESHAPE", shapes::reshape),
    ("SOFTMAX", arithmetic::softmax),
    ("SQUEEZE", shapes::squeeze),
    ("TANH", |it| arithmetic::function(it, f32::tanh)),
];

impl Importer<'_> {
    fn translate(&mut self) -> Result<()> {
        let Operator { name, inputs, outputs, .. } = &self.operator;
        let translation = SUPPORTED.iter().find(|supported| supported.0 == name);
        let is_plain = outputs.len() == 1 && inputs.len() <= MAX_OPERANDS;
        let unsupported = anyhow!("{name} is not supported");
        if is_plain && shapes::fold(self).is_ok() {
            return Ok(());
        }
        let (_, translation) = translation.ok_or(unsupported)?;
        ensure!(is_plain, "an operator has several outputs, or more than {MAX_OPERANDS} inputs");
        translation(self)
    }
}

fn parse(bytes: &[u8]) -> Result<(File<'_>, Vec<schema::Tensor<'_>>, Vec<Operator<'_>>)> {
    let file = File::parse(bytes)?;
    let tensors = file.tensors.iter().take(MAX_TENSORS + 1).map(|table| file.tensor(table));
    let operators = file.operators.iter().take(MAX_LAYERS + 1).map(|table| file.operator(table));
    let (tensors, operators) = (tensors.collect::<Result<_>>()?, operators.collect::<Result<_>>()?);
    Ok((file, tensors, operators))
}

pub fn graph(bytes: &[u8]) -> Result<Graph<'_>> {
    ensure!(File::is_one(bytes), "it is no .tflite file");
    let damaged = |why: anyhow::Error| {
        anyhow!(
            "it is damaged or cut short: {}",
            why.to_string().lines().next().unwrap_or_default()
        )
    };
    let (file, sources, operators) = parse(bytes).map_err(damaged)?;
    ensure!(
        operators.len() <= MAX_LAYERS && sources.len() <= MAX_TENSORS,
        "it is too large: the limits are {MAX_LAYERS} operators and {MAX_TENSORS} tensors"
    );
    let tensors = Vec::from_iter(sources.iter().map(|source| Tensor {
        name: source.name,
        form: form(source),
        constant: Some(source.data).filter(|data| !data.is_empty()),
    }));
    let is_empty =
        |source: &schema::Tensor<'_>| source.shape.iter().take(MAX_RANK).any(|it| it == 0);
    let mut importer = Importer {
        ready: sources.iter().map(|source| !source.data.is_empty() || is_empty(source)).collect(),
        graph: Graph { tensors, ..Graph::default() },
        sources,
        integers: HashMap::new(),
        operator: Operator::default(),
    };
    let mut reasons = Reasons::default();
    let weights: usize = importer.sources.iter().map(|source| source.data.len()).sum();
    if weights > MAX_PLAN_BYTES {
        let [has, limit] = [weights, MAX_PLAN_BYTES].map(|bytes| bytes.div_ceil(1 << 20));
        let why = anyhow!("it is too large: its weights have {has} MiB, and the limit is {limit}");
        reasons.note(None, Err::<(), _>(why));
    }
    let ends = |importer: &Importer<'_>, list: Vector<'_, i32>, what: &str| {
        ensure!((1..=MAX_OPERANDS).contains(&list.len()), "it has {} {what}s", list.len());
        (0..list.len()).map(|place| importer.index(list, place)).collect::<Result<Vec<_>>>()
    };
    importer.graph.inputs = ends(&importer, file.inputs, "input")?;
    importer.graph.outputs = ends(&importer, file.outputs, "output")?;
    for &input in &importer.graph.inputs {
        ensure!(
            !std::mem::replace(&mut importer.ready[input], true),
            "it is damaged: an input is taken"
        );
    }
    for (layer, operator) in operators.into_iter().enumerate() {
        importer.graph.layers.push((operator.name.clone(), None));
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
    for &end in importer.graph.inputs.iter().chain(&importer.graph.outputs) {
        reasons.note(None, importer.check_end(end));
    }
    reasons.into_result()?;
    Ok(importer.graph)
}
