//! Operators on two quantised tensors that broadcast.

use anyhow::{Result, ensure};
use firstlight_compiler::graph::Op;
use firstlight_compiler::{Add, Scale};
use firstlight_cpu_layers::Input;
use firstlight_cpu_layers::fixed_point::quantise_multiplier;
use firstlight_protocol::bundle::{
    Binary, CpuOp, ElementType, Function, Limits, Multiplier, TensorType,
};
use firstlight_tflite::schema::{add, mul};

use super::functions::power_of_two;
use super::importer::{Derived, Importer, Kinds, QUANTISED, UNLIMITED, narrow};
use super::nodes::evaluate;
use super::plain;
use super::shapes::broadcast;

impl Importer<'_> {
    /// Two inputs and the output, and their scales.
    fn binary(&mut self, kinds: Kinds<'_>) -> Result<([usize; 3], [f64; 3])> {
        // Slopes count as weights, which stay narrow.
        let is_slope = self.operator.name == "PRELU" && self.kind(0)? == "int16";
        let other = if is_slope { "int8" } else { self.kind(0)? };
        let (first, second) = (self.input(0, kinds)?, self.input(1, &[other])?);
        let tensors = [
            first,
            second,
            self.output(first, &broadcast(&self.shape(first), &self.shape(second))?)?,
        ];
        Ok((tensors, tensors.map(|tensor| self.ty(tensor).scale.into())))
    }

    /// The one tensor that both inputs are functions of, and each one's byte for each of its bytes.
    /// A single constant is a function of anything.
    fn common_origin(&self, inputs: [usize; 2]) -> Option<(usize, [Vec<u8>; 2])> {
        let single =
            |tensor: usize| self.graph.tensors[tensor].constant().filter(|it| it.len() == 1);
        let every = || Vec::from_iter(0..=u8::MAX);
        match (inputs.map(single), inputs.map(|it| self.derivation(it))) {
            ([_, Some(byte)], _) => Some((inputs[0], [every(), byte.repeat(256)])),
            ([Some(byte), _], _) => Some((inputs[1], [byte.repeat(256), every()])),
            (_, [Derived { from, table }, other]) => {
                (from == other.from).then_some((from, [table, other.table]))
            }
        }
    }

    /// Adds the operator in its cheapest form.
    fn push_binary(&mut self, binary: Binary, tensors @ [a, b, output]: [usize; 3]) -> Result<()> {
        let is_narrow = self.ty(output).element.bytes() == 1;
        // x * logistic(x), for one, is a table.
        if is_narrow && let Some((origin, tables)) = self.common_origin([a, b]) {
            let types = tensors.map(|tensor| TensorType { shape: vec![256], ..*self.ty(tensor) });
            let inputs = [0, 1].map(|side| Input { ty: &types[side], bytes: &tables[side] });
            return self.look_up(
                origin,
                evaluate(&Op::Cpu(CpuOp::Binary(binary)), &inputs, &types[2])?,
                output,
            );
        }
        let count = self.ty(output).count();
        let broadcasts = tensors.iter().any(|&tensor| self.ty(tensor).count() < count);
        // These two are older than `Binary`, so earlier images and NPUs run them.
        let op = match binary.function {
            Function::Add if is_narrow && !broadcasts => {
                let scale = |side: usize| -> Result<Scale> {
                    let Multiplier { mantissa, exponent } = binary.scales[side];
                    let zero = self.ty(tensors[side]).zero_point.try_into()?;
                    Ok(Scale {
                        zero,
                        multiplier: mantissa.unsigned_abs(),
                        exponent: exponent.try_into()?,
                    })
                };
                let Limits { min, max } = narrow(binary.limits)?;
                Op::Add(Add {
                    count,
                    scales: [scale(0)?, scale(1)?, scale(2)?],
                    limits: [min, max],
                })
            }
            Function::Mul if is_narrow => {
                Op::Cpu(CpuOp::Mul { multiplier: binary.scales[2], limits: narrow(binary.limits)? })
            }
            _ => Op::Cpu(CpuOp::Binary(binary)),
        };
        self.push(op, &[a, b], output)
    }
}

/// The multipliers that bring two inputs to a common scale, and that take this `power` of it, with
/// `headroom` more bits, to the output's.
fn common_scales([a, b, output]: [f64; 3], headroom: i32, power: i32) -> Result<[Multiplier; 3]> {
    let twice = 2.0 * a.max(b);
    let last = (twice / 2_f64.powi(headroom)).powi(power) / output;
    let scales = [a / twice, b / twice, last].map(quantise_multiplier);
    ensure!(scales[2].exponent <= 0, "the output's scale is too small for the inputs'");
    Ok(scales)
}

/// ADD or SUB.
pub(super) fn add(it: &mut Importer<'_>, function: Function) -> Result<()> {
    if it.is_plain()? {
        return plain::arithmetic(it);
    }
    let (tensors, scales) = it.binary(QUANTISED)?;
    let may_shift = it.option(add::POT_SCALE_INT16, u8::from(it.operator.has_options()))? != 0;
    let scales = match (it.ty(tensors[2]).element, scales.map(power_of_two)) {
        // LiteRT then only shifts the input that has the finer scale.
        (ElementType::Int16, [Some(a), Some(b), Some(sum)]) if may_shift => {
            ensure!(
                a.max(b) == sum && sum - a.min(b) < 18,
                "with pot_scale_int16, the output has to have the coarser input's scale"
            );
            [a - sum - 15, b - sum - 15, 0].map(|power| quantise_multiplier(2_f64.powi(power)))
        }
        (ElementType::Int16, _) => common_scales(scales, 15, 1)?,
        _ => common_scales(scales, 20, 1)?,
    };
    let limits = it.limits(add::FUSED_ACTIVATION_FUNCTION, tensors[2])?;
    it.push_binary(Binary { function, scales, limits }, tensors)
}

pub(super) fn squared_difference(it: &mut Importer<'_>) -> Result<()> {
    let (tensors, scales) = it.binary(&["int8"])?;
    let (scales, limits) = (common_scales(scales, 7, 2)?, it.nearest(UNLIMITED, tensors[2]));
    it.push_binary(Binary { function: Function::SquaredDifference, scales, limits }, tensors)
}

pub(super) fn mul(it: &mut Importer<'_>) -> Result<()> {
    if it.is_plain()? {
        return plain::arithmetic(it);
    }
    let (tensors, [a, b, product]) = it.binary(QUANTISED)?;
    let scales = [0.0, 0.0, a * b / product].map(quantise_multiplier);
    let limits = it.limits(mul::FUSED_ACTIVATION_FUNCTION, tensors[2])?;
    it.push_binary(Binary { function: Function::Mul, scales, limits }, tensors)
}

pub(super) fn prelu(it: &mut Importer<'_>) -> Result<()> {
    let (tensors, [x, slope, y]) = it.binary(QUANTISED)?;
    let scales = [x / y, 0.0, x * slope / y].map(quantise_multiplier);
    let limits = it.nearest(UNLIMITED, tensors[2]);
    it.push_binary(Binary { function: Function::Prelu, scales, limits }, tensors)
}

/// MAXIMUM or MINIMUM.
pub(super) fn choose(it: &mut Importer<'_>, function: Function) -> Result<()> {
    if it.is_plain()? {
        return plain::arithmetic(it);
    }
    let (tensors, _) = it.binary(QUANTISED)?;
    let (scales, limits) = (Default::default(), it.nearest(UNLIMITED, tensors[2]));
    it.push_binary(Binary { function, scales, limits }, tensors)
}
