//! What an operator is given: its options, its inputs, and the type of its output.

use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::cell::Cell;
use core::ops::RangeInclusive;

use firstlight_tflite::schema::activation;
use firstlight_tflite::{Operator, Tensor};

use crate::fixed_point::Multiplier;
use crate::{Math, Reason, Result, require, shape};

/// A tensor's contents, little-endian and row-major.
#[derive(Clone)]
pub(crate) struct Value<'a> {
    pub shape: Vec<usize>,
    pub bytes: Cow<'a, [u8]>,
}

impl Value<'_> {
    pub(crate) fn new(shape: impl Into<Vec<usize>>, bytes: impl IntoIterator<Item = u8>) -> Self {
        Self { shape: shape.into(), bytes: bytes.into_iter().collect() }
    }
}

/// An 8-bit element q stands for `scale * (q - zero)`.
#[derive(Clone, Copy)]
pub(crate) struct Quantisation {
    pub scale: f32,
    pub zero: i32,
    is_signed: bool,
}

impl Quantisation {
    pub(crate) fn of(tensor: &Tensor<'_>) -> Result<Self> {
        let is_eight_bits = matches!(tensor.kind, "int8" | "uint8");
        require(
            is_eight_bits && tensor.scales.len() == 1 && tensor.zeros.len() == 1,
            Reason::Type,
        )?;
        let zero = i32::try_from(tensor.zeros.get(0)).map_err(|_| Reason::Type)?;
        let this = Self { scale: tensor.scales.get(0), zero, is_signed: tensor.kind == "int8" };
        let is_sound = this.scale.is_normal() && this.scale > 0.0 && this.range().contains(&zero);
        require(is_sound, Reason::Type).map(|()| this)
    }

    /// The values of its type.
    pub(crate) fn range(self) -> RangeInclusive<i32> {
        if self.is_signed { -128..=127 } else { 0..=255 }
    }

    /// An element less the zero point.
    pub(crate) fn centred(self, byte: u8) -> i16 {
        let value = if self.is_signed { byte.cast_signed().into() } else { i32::from(byte) };
        #[expect(clippy::cast_possible_truncation, reason = "both have 8 bits")]
        return (value - self.zero) as i16;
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

/// The byte for a value that is held to these limits.
pub(crate) fn clamped(value: i32, limits: &RangeInclusive<i32>) -> u8 {
    value.max(*limits.start()).min(*limits.end()).to_le_bytes()[0]
}

/// An input, whose bytes agree with its shape and its type.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub tensor: &'a Tensor<'a>,
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
    /// The bytes of one element.
    pub width: usize,
}

impl<'a> Operand<'a> {
    pub(crate) fn new(
        tensor: &'a Tensor<'a>,
        Value { shape, bytes }: &'a Value<'a>,
    ) -> Result<Self> {
        let width = match (tensor.kind, tensor.unusual) {
            ("int8" | "uint8", None) => 1,
            ("int32" | "float32", None) => 4,
            ("int64", None) => 8,
            _ => return Err(Reason::Type),
        };
        require(bytes.len() == width * shape::count(shape), Reason::Shape)?;
        Ok(Self { tensor, shape, bytes, width })
    }

    pub(crate) fn integers(self) -> Result<Vec<i64>> {
        let narrow = |word: &[u8; 4]| i32::from_le_bytes(*word).into();
        let wide = |word: &[u8; 8]| i64::from_le_bytes(*word);
        match self.tensor.kind {
            "int32" => Ok(self.bytes.as_chunks().0.iter().map(narrow).collect()),
            "int64" => Ok(self.bytes.as_chunks().0.iter().map(wide).collect()),
            _ => Err(Reason::Type),
        }
    }

    /// Its shape, which has to have `N` axes and some elements.
    pub(crate) fn lengths<const N: usize>(self) -> Result<[usize; N]> {
        require(!self.bytes.is_empty(), Reason::Shape)?;
        self.shape.try_into().map_err(|_| Reason::Shape)
    }
}

pub(crate) struct Call<'a> {
    pub operator: &'a Operator<'a>,
    /// An optional one may be left out.
    pub inputs: Vec<Option<Operand<'a>>>,
    pub output: &'a Tensor<'a>,
    pub math: Math,
    pub overflowed: Cell<bool>,
}

impl<'a> Call<'a> {
    pub(crate) fn input(&self, place: usize) -> Result<Operand<'a>> {
        self.inputs.get(place).copied().flatten().ok_or(Reason::Missing)
    }

    /// An input of type `int8`.
    pub(crate) fn int8(&self, place: usize) -> Result<(Operand<'a>, Quantisation)> {
        let input = self.input(place)?;
        require(input.tensor.kind == "int8", Reason::Type)?;
        Ok((input, Quantisation::of(input.tensor)?))
    }

    /// The quantisation of an output of type `int8`.
    pub(crate) fn int8_output(&self) -> Result<Quantisation> {
        require(self.output.kind == "int8", Reason::Type)?;
        Quantisation::of(self.output)
    }

    /// An option that is an enumeration or a flag, and is 0 by default.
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

    /// The element for a value that has been scaled.
    pub(crate) fn element(&self, scaled: i32, zero: i32, limits: &RangeInclusive<i32>) -> u8 {
        clamped(self.wrapped(i64::from(scaled) + i64::from(zero)), limits)
    }
}
