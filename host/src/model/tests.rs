use firstlight_compiler::graph::Graph;
use firstlight_cpu_layers::fixed_point::scale_rounding_once;
use firstlight_hsi::Geometry;
use firstlight_protocol::bundle::Work;
use firstlight_reference::Math;
use firstlight_tflite::Model;
use proptest::prelude::*;

use super::{import, rounding};

const DIGITS: &[u8] = include_bytes!("../../../firmware/models/digits.tflite");

fn graph(bytes: &[u8]) -> anyhow::Result<Graph<'_>> {
    let (model, store) = Box::leak(Box::new((Model::parse(bytes)?, import::Store::new())));
    Ok(import::graph(model, store)?.graph)
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    // The last bytes only pad an operator's code.
    for length in (0..DIGITS.len() - 8).step_by(7) {
        let error = graph(&DIGITS[..length]).unwrap_err().to_string();
        assert!(error.contains("cut short") || error.contains("no .tflite"), "{length}: {error}");
    }
}

#[test]
fn preserving_every_layer_adds_jobs_and_changes_no_other_jobs_length() {
    let graph = graph(DIGITS).unwrap();
    let [plain, staged] = [0, graph.layers.len()].map(|preserved| {
        let steps = graph
            .compile(&Vec::from_iter(0..preserved), Geometry::DEFAULT)
            .unwrap()
            .plan
            .steps
            .into_iter();
        Vec::from_iter(steps.filter_map(|step| match step.work {
            Work::Npu(job) => Some((step.counted, step.layer, job.len())),
            Work::Cpu { .. } => None,
        }))
    });
    assert!(staged.len() > plain.len());
    assert_eq!(Vec::from_iter(staged.into_iter().filter(|job| job.0)), plain);
}

#[test]
fn ties_on_both_sides_of_zero_get_a_multiplier_that_takes_them_away_from_it() {
    let multiplier = rounding::equivalent(0.5, -300..=300, -128..=127).unwrap();
    assert_eq!([-3, -1, 1, 3].map(|sum| scale_rounding_once(sum, multiplier)), [-2, -1, 1, 2]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1500))]

    #[test]
    fn a_damaged_model_compiles_or_is_refused(
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..4_u8, any::<u8>()]), 1..6)
    ) {
        let mut bytes = DIGITS.to_vec();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        // The reference run has to stand a model that the importer would have refused, too.
        let result = Model::parse(&bytes)
            .map(|model| firstlight_reference::run(&model, &[&[7; 64]], Math::PORTABLE, &mut Default::default(), |_| ()));
        match (graph(&bytes), result) {
            (Ok(graph), Ok(Ok(outputs))) => {
                prop_assert!(graph.compile(&[], Geometry::DEFAULT).map_or(true, |it| it.plan.arena_bytes > 0));
                let sizes = graph.outputs.iter().map(|&it| graph.tensors[it].ty.bytes() as usize);
                prop_assert!(sizes.eq(outputs.iter().map(Vec::len)));
            }
            // The damage may have given the input another size.
            (Ok(graph), other) => {
                prop_assert_ne!(graph.tensors[graph.inputs[0]].ty.bytes(), 64, "{:?}", other);
            }
            (Err(error), _) => prop_assert!(!error.to_string().is_empty()),
        }
    }

    #[test]
    fn an_equivalent_multiplier_gives_every_sums_result(above in 1..40_u8, below in 1..400_u16) {
        let factor = f64::from(above) / f64::from(below);
        if let Some(multiplier) = rounding::equivalent(factor, -2000..=2000, -100..=155) {
            for sum in -2000..=2000_i32 {
                let results = [scale_rounding_once(sum.into(), multiplier) as f64, (f64::from(sum) * factor).round()];
                let [ours, wanted] = results.map(|result| result.clamp(-100.0, 155.0));
                prop_assert_eq!(ours, wanted, "{}", sum);
            }
        }
    }
}
