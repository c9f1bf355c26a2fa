//! The type of a tensor, as a bundle has it.

use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Serialize};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are NumPy's types of those names")]
pub enum ElementType {
    Int8,
    Uint8,
    Int32,
    Float32,
}

impl ElementType {
    /// The size of an element.
    pub fn bytes(self) -> u32 {
        if matches!(self, Self::Int8 | Self::Uint8) { 1 } else { 4 }
    }

    /// The element at `index` of a tensor's bytes.
    pub fn get(self, bytes: &[u8], index: usize) -> f64 {
        match self {
            Self::Int8 => bytes[index].cast_signed().into(),
            Self::Uint8 => bytes[index].into(),
            Self::Int32 => i32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            Self::Float32 => f32::from_le_bytes(bytes.as_chunks().0[index]).into(),
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["int8", "uint8", "int32", "float32"][*self as usize])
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
        f64::from(self.scale) * (self.element.get(bytes, index) - f64::from(self.zero_point))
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
