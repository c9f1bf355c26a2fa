//! The type of a tensor, as a bundle has it.

use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Serialize};

/// The type of a tensor's elements. A new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are NumPy's types of those names")]
pub enum ElementType {
    Int8,
    Uint8,
    Int32,
    Float32,
    Int16,
    Int64,
    /// A `uint8` inside a model, stored as the `int8` that is 128 less, since accelerators are
    /// signed. The zero point is 128 less too.
    Uint8Less128,
}

impl ElementType {
    /// The size of an element.
    pub fn bytes(self) -> u32 {
        match self {
            Self::Int8 | Self::Uint8 | Self::Uint8Less128 => 1,
            Self::Int16 => 2,
            Self::Int32 | Self::Float32 => 4,
            Self::Int64 => 8,
        }
    }

    /// What an element's value in the model exceeds the stored one by.
    pub fn offset(self) -> i32 {
        if self == Self::Uint8Less128 { 128 } else { 0 }
    }

    /// The lowest and the highest integer that can be stored.
    pub fn range(self) -> [i64; 2] {
        let lowest = i64::MIN >> (64 - 8 * self.bytes());
        if self == Self::Uint8 { [0, 255] } else { [lowest, !lowest] }
    }

    /// The integer that is stored at `index` of a tensor's bytes.
    #[inline]
    pub fn integer(self, bytes: &[u8], index: usize) -> i64 {
        match self {
            Self::Int8 | Self::Uint8Less128 => bytes[index].cast_signed().into(),
            Self::Uint8 => bytes[index].into(),
            Self::Int16 => i16::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::Int32 | Self::Float32 => i32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::Int64 => i64::from_le_bytes(bytes.as_chunks().0[index]),
        }
    }

    /// Stores the low bits of an integer there.
    #[inline]
    pub fn put(self, bytes: &mut [u8], index: usize, value: i64) {
        match self.bytes() as usize {
            1 => bytes[index] = value.to_le_bytes()[0],
            size => bytes[index * size..][..size].copy_from_slice(&value.to_le_bytes()[..size]),
        }
    }

    /// The element at `index`, as the model has it.
    pub fn get(self, bytes: &[u8], index: usize) -> f64 {
        match self {
            Self::Float32 => f32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            _ => (self.integer(bytes, index) + i64::from(self.offset())) as f64,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = ["int8", "uint8", "int32", "float32", "int16", "int64", "uint8"];
        f.write_str(names[*self as usize])
    }
}

/// The type of a row-major tensor. An element q stands for the real number
/// `scale * (q - zero_point)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type's description names them")]
pub struct TensorType {
    pub element: ElementType,
    pub shape: Vec<u32>,
    pub scale: f32,
    pub zero_point: i32,
}

impl TensorType {
    /// The type of a tensor whose elements stand for themselves.
    pub fn unquantised(element: ElementType, shape: Vec<u32>) -> Self {
        Self { element, shape, scale: 1.0, zero_point: 0 }
    }

    /// How many elements the tensor has.
    pub fn count(&self) -> u32 {
        self.shape.iter().product()
    }

    /// The size of the tensor.
    pub fn bytes(&self) -> u32 {
        self.count() * self.element.bytes()
    }

    /// The real number that the element at `index` stands for.
    pub fn dequantise(&self, bytes: &[u8], index: usize) -> f64 {
        let zero = self.zero_point + self.element.offset();
        f64::from(self.scale) * (self.element.get(bytes, index) - f64::from(zero))
    }

    /// The coordinates of the element at `index`, one for each axis.
    pub fn coordinates(&self, mut index: usize) -> Vec<usize> {
        let mut coordinates = vec![0; self.shape.len()];
        for (coordinate, &length) in coordinates.iter_mut().zip(&self.shape).rev() {
            (*coordinate, index) = (index % length as usize, index / length as usize);
        }
        coordinates
    }
}
