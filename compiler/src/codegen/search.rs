//! Tiling by search: each way to cut a layer is generated on trial, and ranked by the cost model.

use alloc::vec::Vec;
use core::mem;

use super::emitter::Emitter;
use crate::error::Error;

/// One way to cut a convolution or a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tiling {
    /// The height of a block of the output, in pixels.
    pub rows: u32,
    /// Its width.
    pub columns: u32,
    /// How many blocks' inputs are buffered while the weights stream past them. With 0, the weights
    /// stay while the inputs stream past.
    pub resident: u32,
    /// How often the first and the last block are each halved, so that the engines start and end sooner.
    pub taper: [u32; 2],
    /// How many panels of all the blocks are computed together, as a matrix product's opening.
    pub lead: u32,
}

/// The tiling that a layer was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The layer that its cycles are counted for.
    pub layer: usize,
    /// The tiling.
    pub tiling: Tiling,
}

/// Picks a place in a list of tilings, which has the cost model's best first. It is also given the
/// number of choices that have been made before this one.
pub type Choose<'a> = &'a dyn Fn(usize, &[Tiling]) -> usize;

type Emit<'e, 'c> = &'e dyn Fn(&mut Emitter<'c>, Tiling) -> Result<(), Error>;

impl<'c> Emitter<'c> {
    /// The cycles of a tiling, if it can be compiled at all. The emitter is left as it was.
    fn estimate(&mut self, tiling: Tiling, emit: Emit<'_, 'c>) -> Option<u64> {
        let (trial, buffers) = (self.builder.for_trial(), self.buffers.clone());
        let builder = mem::replace(&mut self.builder, trial);
        let program = emit(self, tiling).and_then(|()| self.builder.finish());
        (self.builder, self.buffers) = (builder, buffers);
        program.ok().map(|it| it.estimated_cycles)
    }

    /// Emits the chosen one of the `candidates`. The first is a sound default, and wins ties.
    pub(super) fn emit_best(
        &mut self,
        candidates: &[Tiling],
        emit: Emit<'_, 'c>,
    ) -> Result<(), Error> {
        let (mut cycles, mut ranked) = (Vec::new(), Vec::new());
        for (index, &tiling) in candidates.iter().enumerate() {
            if !candidates[..index].contains(&tiling) && candidates.iter().any(|it| *it != tiling) {
                let estimate = self.estimate(tiling, emit).unwrap_or(u64::MAX);
                let place = cycles.partition_point(|&other| other <= estimate);
                cycles.insert(place, estimate);
                ranked.insert(place, tiling);
            }
        }
        ranked.truncate(cycles.partition_point(|&it| it < u64::MAX));
        if ranked.is_empty() {
            return emit(self, candidates[0]);
        }
        let tiling = ranked[(self.choose)(self.choices.len(), &ranked).min(ranked.len() - 1)];
        self.choices.push(Choice { layer: self.layer, tiling });
        emit(self, tiling)
    }
}
