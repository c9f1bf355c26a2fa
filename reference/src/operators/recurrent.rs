//! Operators that keep a state from one run to the next.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_tflite::schema::{lstm, svdf};
use firstlight_tflite::{Tensor, Vector};

use super::Output;
use crate::call::{Call, Operand, Quantisation};
use crate::fixed_point::{self, Multiplier};
use crate::value::Value;
use crate::{Reason, Result, require, shape, sixteen_bits};

pub(crate) fn assign_variable(call: &Call<'_>) -> Result<()> {
    let variable = call.model.variables.used_by(call.operator).ok_or(Reason::Missing)?;
    let Operand { shape, bytes, .. } = call.input(1)?;
    call.state.variables.borrow_mut().insert(variable, Value::new(shape, bytes.to_vec()));
    Ok(())
}

pub(crate) fn read_variable(call: &Call<'_>) -> Output {
    let variable = call.model.variables.used_by(call.operator).ok_or(Reason::Missing)?;
    if let Some(value) = call.state.variables.borrow().get(&variable) {
        return Ok(value.clone());
    }
    let initial = call.model.variables.initial(variable).ok_or(Reason::Missing)?;
    Ok(Value::new(shape::checked(initial.shape)?, initial.data.to_vec()))
}

/// The tensor at a place of one of the operator's lists, with its number.
fn listed<'a>(
    call: &Call<'a>,
    list: Vector<'_, i32>,
    place: usize,
) -> Result<(i32, &'a Tensor<'a>)> {
    let number = list.iter().nth(place).ok_or(Reason::Missing)?;
    let tensor = usize::try_from(number).ok().and_then(|it| call.model.tensors.get(it));
    Ok((number, tensor.ok_or(Reason::Missing)?))
}

/// A variable tensor, taken out of the model's state for the time of an operator.
struct Variable {
    number: i32,
    quantisation: Quantisation,
    elements: Vec<i64>,
}

impl Variable {
    fn take(call: &Call<'_>, place: usize, shape: &[usize]) -> Result<Self> {
        let (number, tensor) = listed(call, call.operator.inputs, place)?;
        let (quantisation, count) =
            (Quantisation::of(tensor)?, shape::count(&shape::checked(shape.to_vec())?));
        let kept = call.state.tensors.borrow_mut().remove(&number);
        let elements = kept.unwrap_or(vec![quantisation.zero.into(); count]);
        require(elements.len() == count, Reason::Shape)?;
        Ok(Self { number, quantisation, elements })
    }

    fn put_back(self, call: &Call<'_>) {
        call.state.tensors.borrow_mut().insert(self.number, self.elements);
    }
}

/// Weights with one scale.
struct Matrix {
    elements: Vec<i64>,
    scale: f32,
}

impl Matrix {
    fn of(call: &Call<'_>, place: usize, shape: &[usize]) -> Result<Self> {
        let input = call.input(place)?;
        require(input.shape == shape && input.width <= 2, Reason::Shape)?;
        Ok(Self {
            elements: input.elements().collect(),
            scale: Quantisation::of(input.tensor)?.scale,
        })
    }

    /// The product of a row and a vector that has this zero point.
    fn times(&self, row: usize, vector: &[i64], zero: i32) -> i64 {
        let weights = &self.elements[row * vector.len()..];
        vector.iter().zip(weights).map(|(x, weight)| (x - i64::from(zero)) * weight).sum()
    }
}

fn biases(call: &Call<'_>, place: usize, count: usize) -> Result<Vec<i64>> {
    let Ok(input) = call.input(place) else { return Ok(vec![0; count]) };
    require(input.shape == [count] && input.width == 4, Reason::Shape)?;
    input.integers()
}

/// LiteRT works the factors of an LSTM out in `f32`.
fn multiplier(factor: f32) -> Multiplier {
    Multiplier::new(factor.into())
}

fn to_16_bits(value: i64) -> i64 {
    value.clamp(-32768, 32767)
}

/// With an `int8` state, which LiteRT lacks, it does as TensorFlow Lite Micro does.
pub(crate) fn svdf(call: &Call<'_>) -> Output {
    let ((input, from), to) = (call.quantised(0)?, call.target()?);
    let ([batch, depth], [filters, memory]) = (input.lengths()?, call.input(2)?.lengths()?);
    let rank = super::window::step(call, svdf::RANK, 0)?;
    require(filters % rank == 0, Reason::Shape)?;
    let (by_feature, by_time) =
        (Matrix::of(call, 1, &[filters, depth])?, Matrix::of(call, 2, &[filters, memory])?);
    let mut state = Variable::take(call, 4, &[batch, filters, memory])?;
    let (own, biases) = (state.quantisation, biases(call, 3, filters / rank)?);
    let [to_feature, to_output] =
        [[from.scale, by_feature.scale, own.scale], [own.scale, by_time.scale, to.scale]]
            .map(|[a, b, result]| Multiplier::new(f64::from(a) * f64::from(b) / f64::from(result)));
    let (lowest, highest) = (i64::from(*own.range().start()), i64::from(*own.range().end()));

    let (inputs, mut sums) = (Vec::from_iter(input.elements()), biases.repeat(batch));
    for (index, history) in state.elements.chunks_mut(memory).enumerate() {
        let (row, filter) = (&inputs[index / filters * depth..][..depth], index % filters);
        let feature = i64::from(call.scale(by_feature.times(filter, row, from.zero), to_feature));
        let shifted = feature.clamp(lowest, highest) + i64::from(own.zero);
        history.rotate_left(1);
        history[memory - 1] = lowest + (shifted - lowest).rem_euclid(highest - lowest + 1);
        sums[index / rank] += by_time.times(filter, history, own.zero);
    }
    state.put_back(call);
    let element = |sum| call.element(call.scale(sum, to_output), to.zero, &to.range());
    call.result([batch, filters / rank], sums.into_iter().map(element))
}

/// The lengths of an LSTM's input, cell state and output, and their quantisation.
#[derive(Clone, Copy)]
struct Vectors {
    lengths: [usize; 3],
    quantisation: [Quantisation; 3],
}

struct Gate {
    by_input: Matrix,
    by_output: Matrix,
    peephole: Option<Matrix>,
    normalisation: Option<Matrix>,
    biases: Vec<i64>,
    /// That of its sums.
    scale: f32,
}

impl Gate {
    /// LiteRT's order is the input, forget, cell and output gate.
    fn new(call: &Call<'_>, number: usize, [depth, cells, outputs]: [usize; 3]) -> Result<Self> {
        let optional = |place: usize| {
            call.input(place).ok().map(|_| Matrix::of(call, place, &[cells])).transpose()
        };
        let normalisation = optional(20 + number)?;
        let scale = match normalisation {
            Some(_) => {
                Quantisation::of(listed(call, call.operator.intermediates, number)?.1)?.scale
            }
            None => 1.0 / 4096.0,
        };
        Ok(Self {
            by_input: Matrix::of(call, 1 + number, &[cells, depth])?,
            by_output: Matrix::of(call, 5 + number, &[cells, outputs])?,
            peephole: [Some(9), Some(10), None, Some(11)][number].map_or(Ok(None), optional)?,
            normalisation,
            biases: biases(call, 12 + number, cells)?,
            scale,
        })
    }

    /// What goes into its function, in Q3.
    fn sums(&self, call: &Call<'_>, [input, cell, output]: [&[i64]; 3], of: Vectors) -> Vec<i32> {
        let [of_input, of_cell, of_output] = of.quantisation;
        let term = |sum, weights: &Matrix, from: f32| {
            i64::from(call.scale(sum, multiplier(weights.scale * from / self.scale)))
        };
        let sums = Vec::from_iter((0..cell.len()).map(|row| {
            let bias = if self.normalisation.is_some() { 0 } else { self.biases[row] };
            let first = self.by_input.times(row, input, of_input.zero) + bias;
            let second = self.by_output.times(row, output, of_output.zero);
            let sum = to_16_bits(term(first, &self.by_input, of_input.scale));
            let sum = to_16_bits(sum + term(second, &self.by_output, of_output.scale));
            let peep = |it: &Matrix| term(it.elements[row] * cell[row], it, of_cell.scale);
            to_16_bits(sum + self.peephole.as_ref().map_or(0, peep))
        }));
        let sums = match &self.normalisation {
            Some(weights) => self.normalised(call, &sums, weights),
            None => sums,
        };
        sums.into_iter().map(|it| call.wrapped(it)).collect()
    }

    fn normalised(&self, call: &Call<'_>, sums: &[i64], weights: &Matrix) -> Vec<i64> {
        let count = i64::try_from(sums.len()).unwrap_or(i64::MAX);
        let mean = sums.iter().sum::<i64>() * 1024 / count;
        let squares = sums.iter().map(|it| it * it).sum::<i64>() * ((1 << 20) / count);
        #[expect(clippy::cast_possible_truncation, reason = "LiteRT drops the fraction too")]
        let root =
            fixed_point::inverse_root(match call.wrapped((squares - mean * mean) / (1 << 20)) {
                ..1 => (10000.0 * weights.scale) as i32,
                variance => variance,
            });
        let mut to_q3 = multiplier(weights.scale);
        to_q3.exponent += 12;
        let terms = sums.iter().zip(&weights.elements).zip(&self.biases);
        let result = |((sum, weight), bias): ((&i64, &i64), &i64)| {
            let weighted =
                call.wrapped(i64::from(call.scale(1024 * sum - mean, root)) * weight + bias);
            to_16_bits(call.scale(fixed_point::divide(weighted, 10).into(), to_q3).into())
        };
        terms.map(result).collect()
    }
}

/// An option that limits magnitudes, in steps of `scale`.
fn clip(call: &Call<'_>, field: u16, scale: f32, most: i64) -> Result<impl Fn(i64) -> i64 + use<>> {
    #[expect(clippy::cast_possible_truncation, reason = "LiteRT drops the fraction too")]
    let limit = ((call.operator.option(field, 0_f32)? / scale) as i64).min(most);
    Ok(move |value: i64| if limit > 0 { value.clamp(-limit, limit) } else { value })
}

/// A whole sequence, or else one step.
pub(crate) fn lstm(call: &Call<'_>, is_sequence: bool) -> Output {
    let ((input, from), time_major) = (call.quantised(0)?, call.flag(lstm::TIME_MAJOR)?);
    let (batch, steps, depth) = match (input.shape, is_sequence, time_major) {
        (&[steps, batch, depth], true, true) | (&[batch, steps, depth], true, false) => {
            (batch, steps, depth)
        }
        (&[batch, depth], false, false) => (batch, 1, depth),
        _ => return Err(Reason::Shape),
    };
    let [cells, outputs] = call.input(8)?.lengths()?;
    require(call.output.kind == "int8" && !input.bytes.is_empty(), Reason::Type)?;
    let (mut last, mut kept) =
        (Variable::take(call, 18, &[batch, outputs])?, Variable::take(call, 19, &[batch, cells])?);
    let exponent = fixed_point::power_of_two(kept.quantisation.scale.into())
        .filter(|it| (-15..=-9).contains(it));
    let exponent = exponent.ok_or(Reason::Type)?;
    let clip_cell = clip(call, lstm::CELL_CLIP, kept.quantisation.scale, 32767)?;
    let clip_output = clip(call, lstm::PROJ_CLIP, call.target()?.scale, 127)?;
    kept.quantisation.scale = libm::ldexpf(1.0, exponent);
    let of = Vectors {
        lengths: [depth, cells, outputs],
        quantisation: [from, kept.quantisation, last.quantisation],
    };
    let gate = |number| Gate::new(call, number, of.lengths);
    let (forget, candidate, reveal) = (gate(1)?, gate(2)?, gate(3)?);
    let admit = call.input(1).ok().map(|_| gate(0)).transpose()?;
    let hidden = Quantisation::of(listed(call, call.operator.intermediates, 4)?.1)?;
    #[expect(clippy::cast_possible_truncation, reason = "LiteRT rounds here too")]
    let to_hidden = multiplier((libm::ldexp(1.0, -30) / f64::from(hidden.scale)) as f32);
    let projection =
        call.input(16).ok().map(|_| Matrix::of(call, 16, &[outputs, cells])).transpose()?;
    require(projection.is_some() || cells == outputs, Reason::Shape)?;
    let projection_biases = biases(call, 17, outputs)?;

    let shape = shape::checked([&input.shape[..input.shape.len() - 1], &[outputs]].concat())?;
    let (inputs, mut results) = (Vec::from_iter(input.elements()), Vec::new());
    for (row, input) in inputs.chunks(depth).enumerate() {
        let sequence = if time_major { row % batch } else { row / steps };
        let output = &mut last.elements[sequence * outputs..][..outputs];
        let cell = &mut kept.elements[sequence * cells..][..cells];
        let opening = |gate: &Gate, cell: &[i64]| {
            Vec::from_iter(
                gate.sums(call, [input, cell, output], of).into_iter().map(sixteen_bits::logistic),
            )
        };
        let (kept, new) = (opening(&forget, cell), candidate.sums(call, [input, cell, output], of));
        let admitted = admit.as_ref().map(|gate| opening(gate, cell));
        for (at, state) in cell.iter_mut().enumerate() {
            let admitted = admitted.as_ref().map_or(32767 - kept[at], |it| it[at]);
            let old = fixed_point::divide(kept[at] * call.wrapped(*state), 15);
            let new = admitted * sixteen_bits::tanh(new[at], 3);
            let new = fixed_point::divide(new, (30 + exponent).unsigned_abs());
            *state = clip_cell(to_16_bits((old + new).into()));
        }
        // Ahead of a projection, LiteRT negates the zero point.
        let zero = if projection.is_some() { -hidden.zero } else { hidden.zero };
        let mut values =
            Vec::from_iter(opening(&reveal, cell).iter().zip(&*cell).map(|(gate, &state)| {
                let product = gate * sixteen_bits::tanh(call.wrapped(state), 15 + exponent);
                call.element(call.scale(product.into(), to_hidden), zero, &(-128..=127))
            }));
        if let Some(weights) = &projection {
            let (to, sums) = (of.quantisation[2], projection_biases.iter().enumerate());
            let factor = multiplier(weights.scale * hidden.scale / to.scale);
            let scaled = sums
                .map(|(row, bias)| call.scale(weights.times(row, &values, zero) + bias, factor));
            values =
                scaled.map(|it| clip_output(call.element(it, to.zero, &(-128..=127)))).collect();
        }
        output.copy_from_slice(&values);
        results.extend(values);
    }
    last.put_back(call);
    kept.put_back(call);
    call.result(shape, results)
}
