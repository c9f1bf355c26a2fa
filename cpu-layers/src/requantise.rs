//! From INT32 sums to results, where the NPU's own requantisation would not give LiteRT's.

use firstlight_protocol::bundle::{ColumnScale, Limits, Rounding};

use crate::fixed_point::{quantise_multiplier, round, saturate, scale_rounding_twice, scale_wide};
use crate::{Input, Output};

pub(crate) fn narrow(columns: &[ColumnScale], limits: Limits, sums: Input<'_>, to: Output<'_>) {
    let mut to = to.within([limits.min, limits.max]);
    for (index, &ColumnScale { bias, factor }) in (0..sums.count()).zip(columns.iter().cycle()) {
        to.put_centred(index, round((sums.at(index) + i64::from(bias)) as f64 * factor));
    }
}

pub(crate) fn wide(rounding: Rounding, inputs: &[Input<'_>], mut to: Output<'_>) {
    let (scales, columns) = (inputs[2], inputs[2].count() / 2);
    for first in 0..columns {
        let bias = scales.at(2 * first);
        let factor = f64::from_bits(scales.at(2 * first + 1).cast_unsigned());
        let multiplier = quantise_multiplier(factor);
        for index in (first..inputs[0].count()).step_by(columns) {
            let sum = (256 * inputs[0].at(index) + inputs[1].at(index)).saturating_add(bias);
            let scaled = match rounding {
                Rounding::Twice => scale_rounding_twice(saturate(sum), multiplier),
                Rounding::Once => scale_wide(sum, multiplier),
                Rounding::Float => round(sum as f64 * factor),
            };
            to.put_centred(index, scaled);
        }
    }
}
