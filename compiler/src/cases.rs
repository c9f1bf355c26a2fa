//! An operator with operands made from a seed, and the CRC-32 of the result that NumPy got from them.

pub mod benchmarks;
#[rustfmt::skip]
#[expect(missing_docs, reason = "each is named after its test of the op stage")]
pub mod op_stage;

use alloc::vec::Vec;

use firstlight_gemm::operands;
use firstlight_hsi::CHANNEL_BYTES;

use crate::graph::ops::BLOCK;
use crate::operator::Operator;
use crate::operator::convolution::{Convolution, Kind, depthwise_weights};

/// One case, as `scripts/operator_cases.py` writes it.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// What to compute.
    pub operator: Operator,
    /// The seed of its operands.
    pub seed: u32,
    /// The exponent around which each output channel's lies.
    pub exponent: i32,
    /// The CRC-32 of its output.
    pub crc: u32,
}

impl Case {
    /// Fills the regions that the operator reads, which have the sizes that it asks for.
    pub fn fill(&self, input: &mut [i8], second: &mut [i8], channels: &mut [i8]) {
        let mut values = operands(self.seed);
        input.iter_mut().zip(&mut values).for_each(|(byte, value)| *byte = value);
        if let Operator::Convolution(Convolution {
            kind: Kind::Depthwise(multiplier),
            channels,
            ..
        }) = self.operator
        {
            let weights = Vec::from_iter(values.by_ref().take(second.len() / BLOCK as usize));
            second.copy_from_slice(&depthwise_weights(&weights, channels, multiplier));
        } else {
            second.iter_mut().zip(&mut values).for_each(|(byte, value)| *byte = value);
        }
        for channel in channels.chunks_exact_mut(CHANNEL_BYTES as usize) {
            let [bias, multiplier, exponent] =
                core::array::from_fn(|_| i32::from(values.next().unwrap_or(0)));
            let words =
                [bias * 101, (3 << 29) + multiplier * 4_000_037, self.exponent + (exponent & 1)];
            let bytes = words.into_iter().flat_map(i32::to_le_bytes);
            channel.iter_mut().zip(bytes).for_each(|(byte, value)| *byte = value.cast_signed());
        }
    }
}
