//! Quantised operators whose every result comes from one element of each input.

use firstlight_protocol::bundle::{Binary, ElementType, Function, Multiplier};

use crate::fixed_point::{round, scale_rounding_twice as scale};
use crate::strided::pairs;
use crate::{Input, Output};

pub(crate) fn binary(
    Binary { function, scales, limits }: Binary,
    inputs: &[Input<'_>],
    to: Output<'_>,
) {
    let (&[a, b], [of_a, of_b, of_result]) = (inputs, scales) else { return };
    let (ty, mut to) = (to.ty, to.within(limits));
    // The operands are scaled up by this many bits, to keep their fractions.
    let headroom = match (function, ty.element) {
        (Function::SquaredDifference, _) => 7,
        (_, ElementType::Int16) => 15,
        _ => 20,
    };
    pairs([a.ty, b.ty, ty], &mut |[in_a, in_b, at]| {
        let (x, y) = (a.centred(in_a), b.centred(in_b));
        let terms = |sign: i64| scale(x << headroom, of_a) + sign * scale(y << headroom, of_b);
        let result = match function {
            Function::Add => scale(terms(1), of_result),
            Function::Sub => scale(terms(-1), of_result),
            Function::SquaredDifference => scale(terms(-1).pow(2), of_result),
            Function::Prelu if x >= 0 => scale(x, of_a),
            Function::Mul | Function::Prelu => scale(x * y, of_result),
            Function::Maximum => return to.put(at, a.at(in_a).max(b.at(in_b))),
            Function::Minimum => return to.put(at, a.at(in_a).min(b.at(in_b))),
        };
        to.put_centred(at, result);
    });
}

pub(crate) fn rescale([above, below]: [Multiplier; 2], input: Input<'_>, mut to: Output<'_>) {
    for index in 0..input.count() {
        let value = input.centred(index);
        let Multiplier { mantissa, exponent } = if value < 0 { below } else { above };
        let scaled = scale(value, Multiplier { mantissa: mantissa.abs(), exponent });
        to.put_centred(index, if mantissa < 0 { -scaled } else { scaled });
    }
}

pub(crate) fn quantise(input: Input<'_>, mut to: Output<'_>) {
    for (index, word) in input.bytes.as_chunks().0.iter().enumerate() {
        to.put_centred(index, round((f32::from_le_bytes(*word) / to.ty.scale).into()));
    }
}

pub(crate) fn dequantise(input: Input<'_>, mut to: Output<'_>) {
    for index in 0..input.count() {
        #[expect(clippy::cast_possible_truncation, reason = "LiteRT rounds here too")]
        let real = input.ty.dequantise(input.bytes, index) as f32;
        to.put(index, real.to_bits().into());
    }
}
