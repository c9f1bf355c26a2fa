//! Compares layers' outputs with what is expected, and finds the earliest layer that differs.

use firstlight_protocol::CRC;
use firstlight_protocol::bundle::{ElementType, ExecutionPlan, ExpectedLayer, ModelData};
use firstlight_protocol::layer::Name;

use super::TIME;
use super::figures::Figures;
use crate::cause::compute::{LayerDiffers, OutputCrc};
use crate::dma::Buffer;
use crate::prelude::*;

struct Difference {
    /// Its layer's position among those that are compared.
    position: usize,
    run: usize,
    /// Of the first element that differs.
    index: usize,
    found: f64,
    expected: f64,
    /// How many differ in that layer, in all the runs, and by how much at most.
    count: usize,
    largest: f64,
}

/// A fault may show in an earlier layer only with a later input, so every run is compared.
#[derive(Default)]
pub(super) struct Comparison(Option<Difference>);

impl Comparison {
    pub(super) fn check(
        &mut self,
        plan: &ExecutionPlan,
        data: &ModelData<'_>,
        run: usize,
        arena: &[u8],
    ) {
        for (position, &ExpectedLayer { layer, bytes: all }) in data.expected.iter().enumerate() {
            let tensor =
                plan.layers[layer].preserved.as_ref().expect("a compared layer is preserved");
            let (got, element) = (&arena[tensor.range()], tensor.ty.element);
            let wanted = &all[run * got.len()..][..got.len()];
            if self.0.as_ref().is_some_and(|first| first.position < position) {
                return;
            } else if got == wanted {
                continue;
            }
            for index in 0..tensor.ty.count() as usize {
                let [found, expected] = [got, wanted].map(|bytes| element.get(bytes, index));
                let [bits, wanted_bits] = [got, wanted].map(|bytes| element.integer(bytes, index));
                // Processors differ in the bits of a NaN.
                if bits != wanted_bits && !(found.is_nan() && expected.is_nan()) {
                    self.0.take_if(|first| first.position > position);
                    let new = Difference {
                        position,
                        run,
                        index,
                        found,
                        expected,
                        count: 0,
                        largest: 0.0,
                    };
                    let first = self.0.get_or_insert(new);
                    first.count += 1;
                    first.largest = first.largest.max((found - expected).abs());
                }
            }
        }
    }

    pub(super) fn report(
        &self,
        t: &Context<'_>,
        plan: &ExecutionPlan,
        data: &ModelData<'_>,
        figures: &Figures,
    ) {
        let (layers, compared) = (&plan.layers, data.expected.len());
        let Some(Difference { position, run, index, found, expected, count, largest }) = self.0
        else {
            if compared > 0 {
                t.metric("exact_layers", compared, "");
            }
            return;
        };
        let number = data.expected[position].layer;
        let (layer, before) = (&layers[number], position.checked_sub(1));
        let ty = &layer.preserved.as_ref().expect("a compared layer is preserved").ty;
        // Nine digits tell any two f32 apart.
        let digits = if ty.element == ElementType::Float32 { 9 } else { 0 };
        t.report(LayerDiffers {
            layer: number,
            operator: &layer.operator,
            name: &Name(&layer.name),
            input: run,
            got: &format_args!("{found:.digits$}"),
            position: &format_args!("{:?}", ty.coordinates(index)),
            expected: &format_args!("{expected:.digits$}"),
            wrong: count,
            total: data.runs * ty.count() as usize,
            largest: &format_args!("{largest:.digits$}"),
        });
        t.metric("first_wrong_layer", number, "");
        let unseen = before.map_or(0, |position| data.expected[position].layer + 1)..number;
        if unseen.clone().any(|layer| figures.has_work(layer)) {
            t.info(format_args!(
                "layers {} to {} were not compared, so the fault may be there; give input {run} \
                 alone, without a .npz file, to compare every layer",
                unseen.start,
                number - 1
            ));
        }
    }
}

/// Compares the outputs with `checksums`, which a bundle has if it has no room for their bytes.
/// Without any, names the outputs that the bundle expects nothing of.
pub(super) fn check_outputs(
    t: &Context<'_>,
    plan: &ExecutionPlan,
    data: &ModelData<'_>,
    outputs: &[Buffer<'_, u8>],
    checksums: &[u8],
) {
    for (number, (output, tensor)) in outputs.iter().zip(&plan.outputs).enumerate() {
        let is_this = |layer: usize| plan.layers[layer].preserved.as_ref() == Some(tensor);
        if let Some(wanted) = checksums.as_chunks().0.get(number).copied().map(u32::from_le_bytes) {
            t.allow(TIME);
            let found = CRC.checksum(output);
            if found != wanted {
                t.report(OutputCrc { output: number, crc: found, expected: wanted });
            }
        } else if !data.expected.iter().any(|it| is_this(it.layer)) {
            t.info(format_args!(
                "output {number} was not compared: the bundle is an old one, without its expected \
                 values; make it again"
            ));
        }
    }
}
