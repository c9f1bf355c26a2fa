//! FULLY_CONNECTED and BATCH_MATMUL.

use anyhow::{Result, bail, ensure};
use firstlight_compiler::graph::{Conv, Op};
use firstlight_cpu_layers::fixed_point::quantise_multiplier;
use firstlight_protocol::bundle::{ColumnScale, CpuOp, ElementType, Rounding, TensorType};
use firstlight_tflite::schema::{batch_matmul, fully_connected};

use super::filters::{Scaling, product};
use super::importer::{EIGHT_BITS, Importer, QUANTISED, UNLIMITED, checked, narrow};
use super::reasons::Mismatch;
use super::shapes::broadcast;

pub(super) fn fully_connected(it: &mut Importer<'_>) -> Result<()> {
    use fully_connected::{
        FUSED_ACTIVATION_FUNCTION, KEEP_NUM_DIMS, QUANT_SPEC, QUANTIZED_BIAS_TYPE, WEIGHTS_FORMAT,
    };
    let input = it.input(0, QUANTISED)?;
    let weights = it.weights_tensor(input, 0)?;
    ensure!(!it.flag(WEIGHTS_FORMAT)?, "shuffled weights are not supported");
    ensure!(
        it.operator.bytes(QUANT_SPEC)?.is_empty(),
        "weights with a quant_spec are not supported"
    );
    let (ty, keeps_axes) = (it.ty(input), it.flag(KEEP_NUM_DIMS)?);
    let (outputs, inputs, shape) = match (&it.ty(weights).shape[..], ty.shape.split_last()) {
        (&[outputs, inputs], Some((&last, rest))) if keeps_axes && last == inputs => {
            (outputs, inputs, [rest, &[outputs]].concat())
        }
        (&[outputs, inputs], _) if !keeps_axes && ty.count() % inputs == 0 => {
            (outputs, inputs, vec![ty.count() / inputs, outputs])
        }
        _ => bail!(Mismatch("the weights do not match the input's shape".into())),
    };
    let rows = ty.count() / inputs;
    let output = it.output(input, &shape)?;
    let scaling = it.scaling(
        [input, weights, output],
        2,
        Some(QUANTIZED_BIAS_TYPE),
        FUSED_ACTIVATION_FUNCTION,
    )?;
    let Some(bytes) = it.graph.tensors[weights].constant() else {
        return with_computed_weights(it, input, [rows, outputs, inputs], scaling, output);
    };
    let conv = Conv {
        weight_offset: -it.ty(weights).zero_point,
        ..product(rows, [outputs, inputs], bytes)
    };
    it.push_filter(conv, scaling, input, output)
}

/// Converters give this for attention, when they take a batched product apart.
fn with_computed_weights(
    it: &mut Importer<'_>,
    input: usize,
    [rows, outputs, inputs]: [u32; 3],
    Scaling { biases, factors, limits, .. }: Scaling,
    output: usize,
) -> Result<()> {
    it.input(0, EIGHT_BITS)?;
    ensure!(inputs <= 1 << 14, "a sum has so many terms that it can overflow 32 bits");
    let operands = [it.reshaped(input, vec![rows, inputs])?, it.input(1, EIGHT_BITS)?];
    let shape = checked([rows, outputs], ElementType::Int32)?;
    let sums = it.temporary(TensorType::unquantised(ElementType::Int32, shape));
    let op = CpuOp::BatchMatmul { transposed: [false, true], multiplier: quantise_multiplier(1.0) };
    it.push(Op::Cpu(op), &operands, sums)?;
    let column = |(bias, factor): (i64, f64)| Ok(ColumnScale { bias: bias.try_into()?, factor });
    let columns = biases.into_iter().zip(factors).map(column).collect::<Result<_>>()?;
    it.requantise_on_cpu(sums, columns, narrow(limits)?, output)
}

pub(super) fn batch_matmul(it: &mut Importer<'_>) -> Result<()> {
    let (a, b) = (
        it.input(0, &["int8", "int16"])?,
        it.input(1, if it.kind(0)? == "int8" { &["int8"] } else { &["int8", "int16"] })?,
    );
    let transposed = [it.flag(batch_matmul::ADJ_X)?, it.flag(batch_matmul::ADJ_Y)?];
    let matrices = |tensor: usize, is_transposed: bool| match it.ty(tensor).shape[..] {
        [ref batches @ .., rows, columns] if is_transposed => Ok((batches, columns, rows)),
        [ref batches @ .., rows, columns] => Ok((batches, rows, columns)),
        _ => bail!("its inputs have to have at least 2 axes"),
    };
    let ((of_a, m, k), (of_b, terms, n)) =
        (matrices(a, transposed[0])?, matrices(b, transposed[1])?);
    ensure!(k == terms, Mismatch(format!("rows of {k} do not match columns of {terms}")));
    let output = it.output(a, &[broadcast(of_a, of_b)?, vec![m, n]].concat())?;
    let factor =
        f64::from(it.ty(a).scale) * f64::from(it.ty(b).scale) / f64::from(it.ty(output).scale);
    let is_narrow = it.ty(a).element == ElementType::Int8;
    ensure!(!is_narrow || k <= 1 << 15, "a sum has so many terms that it can overflow 32 bits");
    ensure!(is_narrow || factor < 128.0, "the output's scale is too small for the inputs'");

    // With one constant matrix, it is a fully connected layer.
    let is_dense = is_narrow && !transposed[0] && it.ty(b).count() == k * n;
    let Some(mut bytes) = it.graph.tensors[b].constant().filter(|_| is_dense) else {
        let op = CpuOp::BatchMatmul { transposed, multiplier: quantise_multiplier(factor) };
        return it.push(Op::Cpu(op), &[a, b], output);
    };
    if !transposed[1] {
        let column = |first| bytes[first..].iter().step_by(n as usize).copied();
        bytes = it.keep((0..n as usize).flat_map(column).collect())?;
    }
    let conv = Conv {
        weight_offset: -it.ty(b).zero_point,
        ..product(it.ty(a).count() / k, [n, k], bytes)
    };
    let (biases, factors) = (vec![0; n as usize], vec![factor; n as usize]);
    let scaling = Scaling {
        biases,
        factors,
        rounding: Rounding::Twice,
        limits: it.nearest(UNLIMITED, output),
    };
    it.push_filter(conv, scaling, a, output)
}
