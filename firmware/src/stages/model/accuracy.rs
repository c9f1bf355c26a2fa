//! The outputs against the float model's, and against the labels.

use alloc::format;
use alloc::string::String;

use firstlight_protocol::Number;
use firstlight_protocol::bundle::{ElementType, ExecutionPlan, ModelData, TensorType};

use super::TIME;
use super::statistics::{Agreement, top};
use crate::cause::compute::{LowCosine, LowTop1, NoCosine};
use crate::dma::Buffer;
use crate::prelude::*;

const DECIMALS: u32 = 12;
/// The least cosine similarity of an output to the float model's.
const LEAST_COSINE: f64 = 0.9;

fn check_cosine(t: &Context<'_>, output: usize, ty: &TensorType, agreement: &Agreement) {
    let cosine = agreement.cosine();
    // Zeros have no direction, but they are the right answer to values below one step.
    let step = if ty.element == ElementType::Float32 { 0.0 } else { ty.scale.into() };
    if cosine < LEAST_COSINE {
        t.report(LowCosine { output, cosine: &format_args!("{cosine:.6}"), min: &LEAST_COSINE });
    } else if cosine.is_nan() && agreement.largest_error() > step {
        t.report(NoCosine { output });
    }
}

/// Logs how close the outputs are, and fails the test if they are too far off.
pub(super) fn check(
    t: &Context<'_>,
    plan: &ExecutionPlan,
    data: &ModelData<'_>,
    outputs: &[Buffer<'_, u8>],
) {
    t.allow(TIME);
    let ModelData { reference, labels, runs, .. } = data;
    let ours = |output: usize, index| plan.outputs[output].ty.dequantise(&outputs[output], index);
    let float = |output: usize, index| ElementType::Float32.get(reference[output], index);
    for output in 0..reference.len() {
        let mut agreement = Agreement::default();
        for index in 0..runs * plan.outputs[output].ty.count() as usize {
            agreement.add(ours(output, index), float(output, index));
        }
        let prefix = if output == 0 { String::new() } else { format!("output{output}.") };
        for (name, value) in agreement.figures() {
            match Number::rounded(value, DECIMALS) {
                Some(value) => t.metric(&format!("{prefix}{name}"), value, ""),
                None => t.info(format_args!("{prefix}{name} is {value}")),
            }
        }
        check_cosine(t, output, &plan.outputs[output].ty, &agreement);
    }

    let labels = labels.as_chunks().0;
    let classes = plan.outputs[0].ty.shape.last().map_or(1, |&length| length as usize);
    let top1 = |name: &str, score: &dyn Fn(usize, usize) -> f64| {
        let chosen = (0..).map(|row| top(classes, |class| score(0, row * classes + class)));
        let pairs = labels.iter().map(|label| u32::from_le_bytes(*label) as usize).zip(chosen);
        let right = pairs.filter(|(label, chosen)| label == chosen).count();
        let percent = Number::ratio(100 * right as u64, labels.len() as u64, 2)?;
        t.metric(name, percent, "%");
        Some((right, percent))
    };
    if let Some((right, percent)) = top1("top1", &ours)
        && !reference.is_empty()
        && let Some((float_right, float_percent)) = top1("reference_top1", &float)
        && 100 * float_right.saturating_sub(right) > labels.len()
    {
        t.report(LowTop1 { percent: &percent, reference: &float_percent });
    }
}
