//! LiteRT rounds FULLY_CONNECTED in `f64`, with ties away from zero. The NPU has a mantissa of 31 bits,
//! and its ties go up. Both are staircases of at most 255 steps, so they can be compared in full.

use std::ops::RangeInclusive;

use firstlight_cpu_layers::fixed_point::{quantise_multiplier, scale_rounding_once};
use firstlight_protocol::bundle::Multiplier;

/// A multiplier whose single rounding gives the same as `factor` for all of these `sums`, once it is
/// held to these `results`.
pub(crate) fn equivalent(
    factor: f64,
    sums: RangeInclusive<i64>,
    results: RangeInclusive<i32>,
) -> Option<Multiplier> {
    let (lowest, highest) = (f64::from(*results.start()), f64::from(*results.end()));
    let (first, last) = (*sums.start().max(&i32::MIN.into()), *sums.end().min(&i32::MAX.into()));
    #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
    let edges = results.map(|result| ((f64::from(result) - 0.5) / factor) as i64);
    let around = edges.flat_map(|edge| (-1..=1).map(move |offset| edge.saturating_add(offset)));
    let points = around.filter(|sum| (first..last).contains(sum)).chain([first, last]);
    let wanted = Vec::from_iter(points.map(|sum| (sum, (sum as f64 * factor).round())));
    let nearest = quantise_multiplier(factor);
    // A little more takes the ties on both sides of zero away from it.
    let mantissas =
        [0, 1, -1, 2].into_iter().filter_map(|nudge| nearest.mantissa.checked_add(nudge));
    mantissas.map(|mantissa| Multiplier { mantissa, ..nearest }).find(|multiplier| {
        let same = |&(sum, wanted): &(i64, f64)| {
            (scale_rounding_once(sum, *multiplier) as f64).clamp(lowest, highest)
                == wanted.clamp(lowest, highest)
        };
        multiplier.mantissa >= 0 && wanted.iter().all(same)
    })
}
