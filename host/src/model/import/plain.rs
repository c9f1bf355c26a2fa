//! Operators on integers and floats that are not quantised: shapes, indices and coordinates.

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::Op;
use firstlight_protocol::bundle::{Arithmetic, CpuOp};
use firstlight_tflite::schema::{activation, add, reducer, shape};

use super::importer::{ANY, INDICES, Importer, Kinds};
use super::shapes::{axis, broadcast};

const PLAIN: Kinds<'_> = &["float32", "int32", "int64"];
const FLOAT: Kinds<'_> = &["float32"];

impl Importer<'_> {
    /// Whether the operator's first input is such a number.
    pub(super) fn is_plain(&self) -> Result<bool> {
        Ok(PLAIN.contains(&self.kind(0)?))
    }
}

pub(super) fn arithmetic(it: &mut Importer<'_>) -> Result<()> {
    let (function, operands, kinds) = match &*it.operator.name {
        "ABS" => (Arithmetic::Abs, 1, PLAIN),
        "ADD" => (Arithmetic::Add, 2, PLAIN),
        "DIV" => (Arithmetic::Div, 2, PLAIN),
        "FLOOR" => (Arithmetic::Floor, 1, FLOAT),
        "FLOOR_DIV" => (Arithmetic::FloorDiv, 2, INDICES),
        "FLOOR_MOD" => (Arithmetic::FloorMod, 2, INDICES),
        "MAXIMUM" => (Arithmetic::Maximum, 2, PLAIN),
        "MINIMUM" => (Arithmetic::Minimum, 2, PLAIN),
        "MUL" => (Arithmetic::Mul, 2, PLAIN),
        "NEG" => (Arithmetic::Neg, 1, PLAIN),
        "RSQRT" => (Arithmetic::Rsqrt, 1, FLOAT),
        "SQRT" => (Arithmetic::Sqrt, 1, FLOAT),
        _ => (Arithmetic::Sub, 2, PLAIN),
    };
    let kind = it.kind(0)?;
    ensure!(
        kinds.contains(&kind),
        "{} takes {}, and not {kind}",
        it.operator.name,
        kinds.join(" or ")
    );
    // The tables that have an activation all start with it.
    let activation = it.option(add::FUSED_ACTIVATION_FUNCTION, activation::NONE)?;
    ensure!(activation == activation::NONE, "arithmetic on {kind} cannot have a fused activation");
    let inputs =
        (0..operands).map(|place| it.input_of(place, &[kind])).collect::<Result<Vec<_>>>()?;
    let shape = broadcast(&it.shape(inputs[0]), &it.shape(inputs[operands - 1]))?;
    let output = it.output_like(inputs[0], &shape)?;
    it.push(Op::Cpu(CpuOp::Arithmetic(function)), &inputs, output)
}

pub(super) fn cast(it: &mut Importer<'_>) -> Result<()> {
    let input = it.check(it.operand(0)?, ANY)?;
    let output = it.output_as_stored(0, ANY, &it.shape(input))?;
    it.push(Op::Cpu(CpuOp::Cast), &[input], output)
}

pub(super) fn shape(it: &mut Importer<'_>) -> Result<()> {
    let (lengths, wanted) = (it.shape(it.operand(0)?), it.operator.tensor_type(shape::OUT_TYPE)?);
    let output = it.output_of(0, INDICES, &[i64::try_from(lengths.len())?])?;
    ensure!(
        wanted == it.model.tensors[output].kind,
        "its out_type, {wanted}, is not its output's type"
    );
    it.fill(output, lengths.into_iter().map(i64::from))
}

pub(super) fn product(it: &mut Importer<'_>) -> Result<()> {
    let (values, axes, input) = (it.integers(0)?, it.integers(1)?, it.operand(0)?);
    ensure!(it.shape(input).len() == 1, "REDUCE_PROD takes only a list");
    axes.iter().try_for_each(|&each| axis(each, 1).map(drop))?;
    let (shape, results) = match axes[..] {
        [] => (it.shape(input), values),
        _ => {
            let shape = Vec::from_iter(it.flag(reducer::KEEP_DIMS)?.then_some(1));
            (shape, vec![values.into_iter().fold(1, i64::wrapping_mul)])
        }
    };
    let output = it.output_like(input, &shape)?;
    it.fill(output, results)
}

pub(super) fn range(it: &mut Importer<'_>) -> Result<()> {
    let [start, end, step] = [it.integers(0)?, it.integers(1)?, it.integers(2)?].concat()[..]
    else {
        bail!("RANGE takes three numbers")
    };
    let distance = end.saturating_sub(start).saturating_add(step - step.signum());
    let count = distance.checked_div(step).context("its step is 0")?;
    let output = it.output_like(it.operand(0)?, &[count])?;
    it.fill(output, (0..count).map(|index| start + index * step))
}
