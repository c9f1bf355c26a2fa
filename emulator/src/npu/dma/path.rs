//! What injected faults do to the addresses and data of one transfer.

use crate::cast::index;
use crate::faults::{Defect, Injected, struck};

const BURST: u64 = 64;

pub(in crate::npu) struct Path {
    lost_address_bits: u64,
    /// The size of the groups whose bytes are reversed.
    swap: Option<usize>,
    /// The bits of the transfer that flip.
    flips: Vec<u64>,
    /// How many bytes have been offered, and how many get through.
    offered: u64,
    limit: u64,
    drops: bool,
    pads_with_zero: bool,
    /// The bytes that a store writes after each run.
    pub excess: usize,
}

impl Path {
    /// For the NPU's transfer with this `number`, which has `bytes` bytes.
    pub(crate) fn new(faults: &Injected, direction: Option<u64>, number: u64, bytes: u64) -> Self {
        let ours = |engine| Some(engine) == direction;
        let lost =
            struck!(faults, Defect::DmaAddressBit { engine, bit } if ours(engine) => 1 << bit);
        let dropped = struck!(faults, Defect::DmaDropsBurst { engine } if ours(engine) => (bytes - 1) % BURST + 1);
        let dropped = dropped.max().unwrap_or(0);
        Self {
            lost_address_bits: lost.fold(0, |all, bit| all | bit),
            swap: struck!(faults, Defect::DmaSwaps { engine, bytes } if ours(engine) => index(bytes)).next(),
            flips: struck!(faults,
                Defect::BlindDma { transfer, bit } if transfer == number => bit % (8 * bytes),
                Defect::DmaFlips { engine, .. } if ours(engine) => fastrand::Rng::with_seed(number).u64(..8 * bytes),
            ).collect(),
            offered: 0,
            limit: bytes - dropped,
            drops: dropped > 0,
            pads_with_zero: faults.has(Defect::PadIgnored {}),
            excess: struck!(faults, Defect::DmaOverrun { bytes } => index(bytes)).max().unwrap_or(0),
        }
    }

    /// Whether all the data arrives as it is, so that it can be copied directly.
    pub(crate) fn is_faultless(&self) -> bool {
        self.swap.is_none() && self.flips.is_empty() && !self.drops && self.excess == 0
    }

    pub(crate) fn address(&self, address: u64) -> u64 {
        address & !self.lost_address_bits
    }

    pub(crate) fn pad(&self, value: u8) -> u8 {
        if self.pads_with_zero { 0 } else { value }
    }

    /// Applies the faults to the next run, and returns how many of its bytes arrive.
    pub(crate) fn transfer(&mut self, run: &mut [u8]) -> usize {
        let span = self.offered..self.offered + run.len() as u64;
        self.offered = span.end;
        if let Some(group) = self.swap {
            run.chunks_exact_mut(group).for_each(<[u8]>::reverse);
        }
        for bit in self.flips.iter().filter(|&bit| span.contains(&(bit / 8))) {
            run[index(bit / 8 - span.start)] ^= 1 << (bit % 8);
        }
        index(self.limit.clamp(span.start, span.end) - span.start)
    }
}
