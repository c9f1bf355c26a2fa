//! What an operator is given: its options, its inputs, and the type of its output.

use alloc::vec::Vec;
use core::cell::Cell;
use core::ops::RangeInclusive;

use firstlight_tflite::schema::activation;
use firstlight_tflite::{Model, Operator, Tensor};

use crate::fixed_point::Multiplier;
use crate::value::{State, Value};
use crate::{Math, Reason, Result, require, shape};

/// The bytes of one element of this type.
pub(crate) fn width(kind: &str) -> Result<usize> {
    match kind {
        "int8" | "uint8" => Ok(1),
        "int16" => Ok(2),
        "int32" | "float32" => Ok(4),
        "int64" => Ok(8),
        _ => Err(Reason::Type),
    }
}

/// An element q stands for `scale * (q - zero)`.
#[derive(Clone, Copy)]
pub(crate) struct Quantisation {
    pub scale: f32,
    pub zero: i32,
    /// The lowest and the highest value of its type.
    ends: (i32, i32),
}

impl Quantisation {
    pub(crate) fn of(tensor: &Tensor<'_>) -> Result<Self> {
        let ends = match tensor.kind {
            "int8" => (-128, 127),
            "uint8" => (0, 255),
            "int16" => (-32768, 32767),
            "int32" => (i32::MIN, i32::MAX),
            _ => return Err(Reason::Type),
        };
        require(tensor.scales.len() == 1 && tensor.zeros.len() == 1, Reason::Type)?;
        let zero = i32::try_from(tensor.zeros.get(0)).map_err(|_| Reason::Type)?;
        let this = Self { scale: tensor.scales.get(0), zero, ends };
        let is_sound = this.scale.is_normal() && this.scale > 0.0 && this.range().contains(&zero);
        require(is_sound, Reason::Type).map(|()| this)
    }

    /// The values of its type.
    pub(crate) fn range(self) -> RangeInclusive<i32> {
        self.ends.0..=self.ends.1
    }

    /// The nearest element to a real number, within the type's range.
    pub(crate) fn nearest(self, real: f32) -> i32 {
        #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
        let steps = libm::roundf(real / self.scale) as i32;
        steps.saturating_add(self.zero).clamp(*self.range().start(), *self.range().end())
    }

    /// The values that the activation with this code lets through.
    pub(crate) fn activation(self, code: u8) -> Result<RangeInclusive<i32>> {
        let (low, high) = match code {
            activation::NONE => (f32::NEG_INFINITY, f32::INFINITY),
            activation::RELU => (0.0, f32::INFINITY),
            activation::RELU_N1_TO_1 => (-1.0, 1.0),
            activation::RELU6 => (0.0, 6.0),
            _ => return Err(Reason::Unsupported),
        };
        Ok(self.nearest(low)..=self.nearest(high))
    }
}

/// A value that is held to these limits.
pub(crate) fn clamped(value: i32, limits: &RangeInclusive<i32>) -> i64 {
    value.max(*limits.start()).min(*limits.end()).into()
}

/// An input, whose bytes agree with its shape and its type.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub tensor: &'a Tensor<'a>,
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
    /// The bytes of one element.
    pub width: usize,
    is_signed: bool,
}

impl<'a> Operand<'a> {
    pub(crate) fn new(
        tensor: &'a Tensor<'a>,
        Value { shape, bytes }: &'a Value<'a>,
    ) -> Result<Self> {
        let width = width(tensor.kind)?;
        require(tensor.unusual.is_none(), Reason::Type)?;
        require(bytes.len() == width * shape::count(shape), Reason::Shape)?;
        Ok(Self { tensor, shape, bytes, width, is_signed: tensor.kind != "uint8" })
    }

    /// The element at an offset, or a float's bits.
    pub(crate) fn at(self, offset: usize) -> i64 {
        let bytes = &self.bytes[offset * self.width..][..self.width];
        let is_negative = self.is_signed && bytes[self.width - 1] >= 0x80;
        bytes.iter().rfold(-i64::from(is_negative), |value, &byte| value << 8 | i64::from(byte))
    }

    /// All the elements, or their bits.
    pub(crate) fn elements(self) -> impl Iterator<Item = i64> + Clone {
        (0..self.bytes.len() / self.width).map(move |offset| self.at(offset))
    }

    /// The elements of a tensor of indices or lengths.
    pub(crate) fn integers(self) -> Result<Vec<i64>> {
        require(matches!(self.tensor.kind, "int32" | "int64"), Reason::Type)?;
        Ok(self.elements().collect())
    }

    /// Its shape, which has to have `N` axes and some elements.
    pub(crate) fn lengths<const N: usize>(self) -> Result<[usize; N]> {
        require(!self.bytes.is_empty(), Reason::Shape)?;
        self.shape.try_into().map_err(|_| Reason::Shape)
    }
}

pub(crate) struct Call<'a> {
    pub model: &'a Model<'a>,
    pub operator: &'a Operator<'a>,
    /// An optional one may be left out.
    pub inputs: Vec<Option<Operand<'a>>>,
    /// The first, if there are several.
    pub output: &'a Tensor<'a>,
    pub math: Math,
    pub state: &'a State,
    pub overflowed: Cell<bool>,
}

impl<'a> Call<'a> {
    pub(crate) fn input(&self, place: usize) -> Result<Operand<'a>> {
        self.inputs.get(place).copied().flatten().ok_or(Reason::Missing)
    }

    /// A quantised input of the output's type.
    pub(crate) fn quantised(&self, place: usize) -> Result<(Operand<'a>, Quantisation)> {
        let input = self.input(place)?;
        require(input.tensor.kind == self.output.kind && input.width <= 2, Reason::Type)?;
        Ok((input, Quantisation::of(input.tensor)?))
    }

    /// The output's quantisation.
    pub(crate) fn target(&self) -> Result<Quantisation> {
        Quantisation::of(self.output)
    }

    /// The output with these elements, or floats' bits, each cut to its type.
    pub(crate) fn result(
        &self,
        shape: impl Into<Vec<usize>>,
        elements: impl IntoIterator<Item = i64>,
    ) -> Result<Value<'static>> {
        let (width, mut bytes) = (width(self.output.kind)?, Vec::new());
        elements.into_iter().for_each(|it| bytes.extend_from_slice(&it.to_le_bytes()[..width]));
        Ok(Value { shape: shape.into(), bytes: bytes.into() })
    }

    /// An option that is a flag, and is not set by default.
    pub(crate) fn flag(&self, field: u16) -> Result<bool> {
        Ok(self.code(field)? != 0)
    }

    /// An option that is an enumeration, and is 0 by default.
    pub(crate) fn code(&self, field: u16) -> Result<u8> {
        Ok(self.operator.option(field, 0)?)
    }

    /// An option that is an integer, and is 0 by default.
    pub(crate) fn integer(&self, field: u16) -> Result<i64> {
        Ok(self.operator.option::<i32>(field, 0)?.into())
    }

    /// What a variable of 32 bits makes of a value.
    pub(crate) fn wrapped(&self, exact: i64) -> i32 {
        #[expect(clippy::cast_possible_truncation, reason = "LiteRT's integers wrap around")]
        let wrapped = exact as i32;
        if i64::from(wrapped) != exact {
            self.overflowed.set(true);
        }
        wrapped
    }

    /// Scales a value, with the two roundings of LiteRT's `MultiplyByQuantizedMultiplier`.
    pub(crate) fn scale(&self, exact: i64, multiplier: Multiplier) -> i32 {
        // Converters give a dead channel the largest bias. Whatever its sums do, they scale to 0.
        if multiplier.is_zero() {
            return 0;
        }
        multiplier.lower(self.wrapped(multiplier.raise(self.wrapped(exact))))
    }

    /// Scales a sum of 64 bits, which LiteRT does with the multiplier's upper half.
    pub(crate) fn scale_wide(&self, exact: i64, multiplier: Multiplier) -> i32 {
        let half = ((i128::from(multiplier.fraction) + (1 << 15)) >> 16).min(0x7fff);
        let doubled = (i128::from(exact) * half) >> (14 - multiplier.exponent).clamp(0, 127);
        self.wrapped(i64::try_from((doubled + 1) >> 1).unwrap_or(i64::MAX))
    }

    /// The element for a value that has been scaled.
    pub(crate) fn element(&self, scaled: i32, zero: i32, limits: &RangeInclusive<i32>) -> i64 {
        clamped(self.wrapped(i64::from(scaled) + i64::from(zero)), limits)
    }
}
