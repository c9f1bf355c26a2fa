//! Operators that keep a state from one input to the next.

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::{Op, Source};
use firstlight_cpu_layers::fixed_point::quantise_multiplier;
use firstlight_protocol::bundle::ElementType::{self, Int8, Int32};
use firstlight_protocol::bundle::{CpuOp, Gate, Lstm, Multiplier, Svdf, TensorType};
use firstlight_tflite::schema::{lstm, svdf};

use super::filters::{product, weight_sums};
use super::functions::{power_of_two, rounded};
use super::importer::{ANY, Importer, Kinds, checked, flipped, tensor_type};
use super::reasons::Mismatch;

/// The state has to fit the firmware's heap.
const MAX_STATE_BYTES: u32 = 1 << 20;
/// So do a few numbers for each cell of an LSTM.
const MAX_CELLS: u32 = 8192;

/// LiteRT works the factors of an LSTM out in `f32`.
fn multiplier(factor: f32) -> Multiplier {
    quantise_multiplier(factor.into())
}

/// Constant weights with one scale.
struct Weights<'a> {
    tensor: usize,
    bytes: &'a [u8],
    scale: f32,
}

/// What a vector's zero point takes from the sum of each row of a matrix.
fn zero_shares(weights: &Weights<'_>, shape: [u32; 2], zero: i32) -> Vec<i64> {
    let sums = weight_sums(&product(1, shape, weights.bytes)).into_iter();
    sums.map(|[positive, negative]| -i64::from(zero) * (positive + negative)).collect()
}

impl<'a> Importer<'a> {
    /// Takes a part of the model's state, and returns its offset.
    fn state(&mut self, bytes: u32) -> Result<u32> {
        let offset = self.state_bytes;
        self.state_bytes = offset.saturating_add(bytes);
        ensure!(
            self.state_bytes <= MAX_STATE_BYTES,
            "it is too large: its state has more than {} MiB",
            MAX_STATE_BYTES >> 20
        );
        Ok(offset)
    }

    /// The type of the variable tensor at `place`, which no other operator may have.
    fn variable_tensor(&mut self, place: usize, kind: &str, shape: [u32; 2]) -> Result<TensorType> {
        let tensor =
            self.check_quantised(self.existing(self.operator.inputs.iter().nth(place))?)?;
        let source = &self.model.tensors[tensor];
        let is_own =
            source.is_variable && source.kind == kind && self.variable_tensors.insert(tensor);
        ensure!(is_own, "its input {place} has to be a variable tensor of {kind}, and its alone");
        Ok(TensorType { shape: checked(shape, self.ty(tensor).element)?, ..*self.ty(tensor) })
    }

    fn fixed_weights(&self, place: usize, kinds: Kinds<'_>, shape: &[u32]) -> Result<Weights<'a>> {
        let tensor = self.check_quantised(self.check(self.operand(place)?, kinds)?)?;
        ensure!(
            self.shape(tensor) == shape,
            Mismatch(format!("its input {place} does not have the shape {shape:?}"))
        );
        let bytes = self.graph.tensors[tensor].constant().context("weights have to be constant")?;
        Ok(Weights { tensor, bytes, scale: self.ty(tensor).scale })
    }

    /// The lengths of the matrix at `place`.
    fn matrix(&self, place: usize) -> Result<[u32; 2]> {
        let shape = self.shape(self.check(self.operand(place)?, ANY)?);
        shape.try_into().ok().with_context(|| format!("its input {place} has to have 2 axes"))
    }

    /// The type of one of an LSTM's intermediate tensors.
    fn intermediate(&self, place: usize) -> Result<&TensorType> {
        let tensor = self.existing(self.operator.intermediates.iter().nth(place));
        Ok(self.ty(self.check_quantised(tensor.context("an LSTM's intermediate tensors")?)?))
    }

    /// The place in the state of the operator's resource variable, and its first value. One that
    /// CALL_ONCE does not assign has to be assigned before it is read, with a value of this type.
    fn variable(&mut self, assigned: Option<TensorType>) -> Result<(u32, usize)> {
        let variable = self
            .model
            .variables
            .used_by(&self.operator)
            .context("its variable has no VAR_HANDLE")?;
        if let Some(&known) = self.variables.get(&variable) {
            return Ok(known);
        }
        let initial = self.model.variables.initial(variable);
        ensure!(
            initial.is_none_or(|it| ANY.contains(&it.kind) && it.unusual.is_none()),
            "its variable has a type that is not supported"
        );
        let ty = initial
            .map(tensor_type)
            .or(assigned)
            .context("it reads a variable that has no value yet")?;
        let offset = self.state(ty.bytes())?;
        let bytes = match initial {
            Some(source) if source.kind == "uint8" => flipped(source.data.iter().copied()),
            Some(source) => source.data.to_vec(),
            None => vec![0; ty.bytes() as usize],
        };
        ensure!(
            bytes.len() == ty.bytes() as usize,
            "it is damaged: a constant is not as large as its shape"
        );
        let tensor = self.temporary(ty);
        self.graph.tensors[tensor].source = Some(Source::Constant(self.keep(bytes)?));
        Ok(*self.variables.entry(variable).or_insert((offset, tensor)))
    }
}

pub(super) fn read_variable(it: &mut Importer<'_>) -> Result<()> {
    let (offset, initial) = it.variable(None)?;
    let output = it.output_like(initial, &it.shape(initial))?;
    it.push(Op::Cpu(CpuOp::ReadVariable { offset }), &[initial], output)
}

pub(super) fn assign_variable(it: &mut Importer<'_>) -> Result<()> {
    let value = it.input_of(1, ANY)?;
    let ty = it.ty(value).clone();
    let (offset, initial) = it.variable(Some(ty.clone()))?;
    ensure!(
        (ty.element, &ty.shape) == (it.ty(initial).element, &it.shape(initial)),
        Mismatch("it changes a variable's type or shape".into())
    );
    let copy = it.temporary(ty);
    it.push(Op::Cpu(CpuOp::AssignVariable { offset }), &[initial, value], copy)
}

pub(super) fn svdf(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0, &["int8"])?;
    let ([batch, depth], [filters, memory]) = (it.matrix(0)?, it.matrix(2)?);
    let rank = it.option(svdf::RANK, 0_u32)?;
    ensure!(
        (1..=0xffff).contains(&rank) && filters % rank == 0,
        "its rank does not divide its filters"
    );
    let by_feature = it.fixed_weights(1, &["int8"], &[filters, depth])?;
    let by_time = it.fixed_weights(2, &["int8", "int16"], &[filters, memory])?;
    let state = it.variable_tensor(4, it.kind(2)?, [batch, filters * memory])?;
    let (from, output) = (it.ty(input).clone(), it.output(input, &[batch, filters / rank])?);
    let scale = |a: f32, b: f32, result: f32| {
        quantise_multiplier(f64::from(a) * f64::from(b) / f64::from(result))
    };
    let op = Svdf {
        feature: scale(from.scale, by_feature.scale, state.scale),
        feature_zero: state.zero_point,
        output: scale(state.scale, by_time.scale, it.ty(output).scale),
        offset: it.state(2 * state.count())?,
    };
    let inputs = [
        it.sums(product(batch, [filters, depth], by_feature.bytes), input)?,
        it.constant(Int32, &zero_shares(&by_feature, [filters, depth], from.zero_point), 1)?,
        by_time.tensor,
        it.constant(Int32, &it.biases(3, "int32", (filters / rank) as usize)?, 1)?,
    ];
    it.push(Op::Cpu(CpuOp::Svdf(op)), &inputs, output)
}

/// An LSTM's gates, one after another, as [`Lstm`] takes them.
#[derive(Default)]
struct Gates {
    factors: Vec<Gate>,
    by_input: Vec<u8>,
    by_output: Vec<i64>,
    numbers: Vec<i64>,
}

impl Gates {
    /// Adds the gate with this number among LiteRT's input, forget, cell and output gates. The types
    /// are those of the input, the cell state and the last output.
    fn add(&mut self, it: &Importer<'_>, number: usize, types: [&TensorType; 3]) -> Result<()> {
        let ([input, cell, output], [depth, cells, outputs]) =
            (types, types.map(|ty| ty.shape[ty.shape.len() - 1]));
        let by_input = it.fixed_weights(1 + number, &["int8"], &[cells, depth])?;
        let by_output = it.fixed_weights(5 + number, &["int8"], &[cells, outputs])?;
        let optional = |place: usize| {
            it.has_operand(place).then(|| it.fixed_weights(place, &["int16"], &[cells])).transpose()
        };
        let peephole = [Some(9), Some(10), None, Some(11)][number].map_or(Ok(None), optional)?;
        // LiteRT applies only as many of them as there are outputs.
        ensure!(
            peephole.is_none() || cells == outputs,
            "an LSTM with peepholes has to have as many outputs as cells"
        );
        let (norm, biases) =
            (optional(20 + number)?, it.biases(12 + number, "int32", cells as usize)?);
        let scale = if norm.is_some() { it.intermediate(number)?.scale } else { 2_f32.powi(-12) };
        let normalisation = |weights: &Weights<'_>| {
            let Multiplier { mantissa, exponent } = multiplier(weights.scale);
            let least = rounded((10000.0 * weights.scale).trunc()).try_into().unwrap_or(1);
            (Multiplier { mantissa, exponent: (exponent + 12).min(30) }, least)
        };
        self.factors.push(Gate {
            input: multiplier(by_input.scale * input.scale / scale),
            recurrent: multiplier(by_output.scale * output.scale / scale),
            peephole: multiplier(peephole.as_ref().map_or(0.0, |it| cell.scale * it.scale / scale)),
            normalisation: norm.as_ref().map(normalisation),
        });
        let of_input = zero_shares(&by_input, [cells, depth], input.zero_point);
        let of_output = zero_shares(&by_output, [cells, outputs], output.zero_point);
        for (at, bias) in biases.into_iter().enumerate() {
            let [peephole, weight] = [&peephole, &norm]
                .map(|it| it.as_ref().map_or(0, |it| ElementType::Int16.integer(it.bytes, at)));
            let early = if norm.is_some() { 0 } else { bias };
            self.numbers.extend([of_input[at] + early, of_output[at], peephole, weight, bias]);
        }
        self.by_input.extend(by_input.bytes);
        self.by_output.extend(by_output.bytes.iter().copied().map(i64::from));
        Ok(())
    }
}

/// A whole sequence, or else one step. The products of the input are done for all steps at once.
pub(super) fn lstm(it: &mut Importer<'_>, is_sequence: bool) -> Result<()> {
    let input = it.input(0, &["int8"])?;
    let (from, time_major) = (it.ty(input).clone(), is_sequence && it.flag(lstm::TIME_MAJOR)?);
    let (batch, depth) = match (&from.shape[..], is_sequence) {
        (&[first, second, depth], true) => (if time_major { second } else { first }, depth),
        (&[batch, depth], false) => (batch, depth),
        (other, _) => bail!(Mismatch(format!("an LSTM cannot take {other:?}"))),
    };
    let is_unusual =
        it.flag(if is_sequence { lstm::DIAGONAL_RECURRENT_TENSORS } else { lstm::KERNEL_TYPE })?;
    ensure!(!is_unusual, "an LSTM cannot have the basic kernel, or diagonal recurrent weights");
    let [cells, outputs] = it.matrix(8)?;
    ensure!(cells.max(outputs) <= MAX_CELLS, "an LSTM has more than {MAX_CELLS} cells or outputs");
    let last = it.variable_tensor(18, "int8", [batch, outputs])?;
    let mut cell = it.variable_tensor(19, "int16", [batch, cells])?;
    let cell_exponent = power_of_two(cell.scale).filter(|it| (-15..=-9).contains(it));
    let cell_exponent = cell_exponent
        .context("an LSTM's cell state needs a scale that is a power of two, from 2^-15 to 2^-9")?;
    let output = it.output(input, &[&from.shape[..from.shape.len() - 1], &[outputs]].concat())?;
    let clip = |field, scale: f32, most| -> Result<i32> {
        Ok(rounded((it.option(field, 0_f32)? / scale).trunc()).clamp(0, most).try_into()?)
    };
    let (cell_clip, projection_clip) = (
        clip(lstm::CELL_CLIP, cell.scale, 32767)?,
        clip(lstm::PROJ_CLIP, it.ty(output).scale, 127)?,
    );
    cell.scale = 2_f32.powi(cell_exponent);

    let mut gates = Gates::default();
    for number in [1, 2, 3].into_iter().chain(it.has_operand(1).then_some(0)) {
        gates.add(it, number, [&from, &cell, &last])?;
    }
    let (hidden, count) =
        (it.intermediate(4)?.clone(), u32::try_from(gates.factors.len())? * cells);
    let by_input = product(from.count() / depth, [count, depth], it.keep(gates.by_input)?);
    let mut inputs = vec![
        it.sums(by_input, input)?,
        it.constant(Int8, &gates.by_output, outputs as usize)?,
        it.constant(Int32, &gates.numbers, 5)?,
    ];
    let (mut projection, mut hidden_zero) = (None, hidden.zero_point);
    if it.has_operand(16) {
        let weights = it.fixed_weights(16, &["int8"], &[outputs, cells])?;
        // Ahead of a projection, LiteRT negates the zero point.
        (projection, hidden_zero) =
            (Some(multiplier(weights.scale * hidden.scale / last.scale)), -hidden_zero);
        let biases = it.biases(17, "int32", outputs as usize)?.into_iter();
        let biases =
            biases.zip(zero_shares(&weights, [outputs, cells], hidden_zero)).map(|(a, b)| a + b);
        inputs.extend([weights.tensor, it.constant(Int32, &Vec::from_iter(biases), 1)?]);
    }
    ensure!(
        projection.is_some() || cells == outputs,
        "an LSTM without a projection has as many outputs as cells"
    );
    let op = Lstm {
        batch,
        time_major,
        gates: gates.factors,
        cell_exponent,
        cell_clip,
        hidden: multiplier(2_f32.powi(-30) / hidden.scale),
        hidden_zero,
        projection,
        projection_clip,
        output_zero: last.zero_point,
        offset: it.state(2 * (last.count() + cell.count()))?,
    };
    it.push(Op::Cpu(CpuOp::Lstm(op.into())), &inputs, output)
}
