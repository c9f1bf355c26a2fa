//! A metric's value.

use core::fmt::{self, Write};

/// A decimal number, kept exact so that counts survive the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    digits: i128,
    decimals: u32,
}

impl Number {
    const MAX_DECIMALS: u32 = 18;

    /// `numerator / denominator`, rounded down to `decimals` places. `None` for a denominator of 0.
    pub fn ratio(numerator: u64, denominator: u64, decimals: u32) -> Option<Self> {
        let decimals = decimals.min(Self::MAX_DECIMALS);
        let scaled = i128::from(numerator) * 10_i128.pow(decimals);
        let digits = scaled.checked_div(denominator.into())?;
        Some(Self { digits, decimals })
    }

    /// `value`, rounded to `decimals` places. `None` if it is not finite, or has too many digits.
    #[expect(clippy::cast_possible_truncation, reason = "the range is checked first")]
    pub fn rounded(value: f64, decimals: u32) -> Option<Self> {
        let decimals = decimals.min(Self::MAX_DECIMALS);
        let scaled = value * 10_u64.pow(decimals) as f64;
        (scaled.abs() < 1e38)
            .then(|| Self { digits: (scaled + 0.5_f64.copysign(scaled)) as i128, decimals })
    }

    /// The value, if it is written without a fraction.
    pub fn whole(self) -> Option<i128> {
        (self.decimals == 0).then_some(self.digits)
    }

    /// The nearest floating-point value.
    pub fn to_f64(self) -> f64 {
        self.digits as f64 / 10_u64.pow(self.decimals) as f64
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let magnitude = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
        let decimals = u32::try_from(fraction.len()).ok()?;
        if whole.is_empty() || decimals > Self::MAX_DECIMALS {
            return None;
        }
        let mut digits = 0_i128;
        for digit in whole.chars().chain(fraction.chars()) {
            digits = digits.checked_mul(10)?;
            digits = digits.checked_add(digit.to_digit(10)?.into())?;
        }
        if text.starts_with('-') {
            digits = -digits;
        }
        Some(Self { digits, decimals })
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Number {
            fn from(value: $integer) -> Self {
                Self { digits: value as i128, decimals: 0 }
            }
        }
    )*};
}
from_integers!(u8, u16, u32, u64, usize, i32, i64);

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // By long division, since dividing a `u128` takes 1 KiB of first silicon's SRAM.
        let (mut rest, mut text, mut length) =
            (self.digits.unsigned_abs().to_be_bytes(), [0; 41], 0);
        while rest != [0; 16] || length <= self.decimals as usize {
            let mut remainder = 0;
            for byte in &mut rest {
                let dividend = u16::from_be_bytes([remainder, *byte]);
                (*byte, remainder) = ((dividend / 10).to_le_bytes()[0], (dividend % 10) as u8);
            }
            text[length] = b'0' + remainder;
            length += 1;
        }
        f.write_str(if self.digits < 0 { "-" } else { "" })?;
        (0..length).rev().try_for_each(|place| {
            f.write_str(if place + 1 == self.decimals as usize { "." } else { "" })?;
            f.write_char(text[place].into())
        })
    }
}

/// A number of bytes, shown in the largest unit up to MiB that keeps it exact.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.trailing_zeros() {
            20.. => write!(f, "{} MiB", self.0 >> 20),
            10.. => write!(f, "{} KiB", self.0 >> 10),
            _ => write!(f, "{} bytes", self.0),
        }
    }
}
