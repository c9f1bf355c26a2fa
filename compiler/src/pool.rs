//! Maximum and average pooling. Padding counts for neither, so windows at an edge are smaller.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{self, Operation};

use crate::program::{BANK, Builder, Piece, View, step, tile};
use crate::window::{patch_fits, shrink};
use crate::{Axis, Error, INPUT, OUTPUT, pieces};

/// A pooling. Its axes have no dilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// Down the input.
    pub y: Axis,
    /// Across it.
    pub x: Axis,
    /// How many channels it has.
    pub channels: u32,
    /// The average, and not the maximum.
    pub average: bool,
    /// The lowest and the highest result.
    pub limits: [i8; 2],
}

/// Runs of at most `longest` windows that all have the same size. One that is cut stands alone.
pub(crate) fn runs(axis: &Axis, longest: u32) -> Result<Vec<Piece>, Error> {
    let is_whole = |window| axis.cover((window, 1)).1 == [0, 0];
    let mut runs = Vec::<(u32, u32)>::new();
    for window in 0..axis.outputs()? {
        match runs.last_mut() {
            Some((first, count)) if *count < longest && is_whole(*first) && is_whole(window) => {
                *count += 1
            }
            _ => runs.push((window, 1)),
        }
    }
    Ok(runs)
}

impl Pool {
    /// The instruction for one of the [`runs`] on each axis. `from` has what those windows cover.
    pub(crate) fn instruction(
        &self,
        [lines, columns, channels]: [Piece; 3],
        [from, to]: [View; 2],
    ) -> Operation {
        let taps = |axis: Axis, run: Piece| axis.cover(run).0.1 - (run.1 - 1) * axis.stride;
        Operation::Pool(instruction::Pool {
            from: from.at,
            to: to.at,
            channels: channels.1,
            x: columns.1,
            y: lines.1,
            from_x: step(columns.1, self.x.stride, from.place),
            from_y: step(lines.1, self.y.stride, from.line),
            to_x: to.place,
            to_y: to.line,
            taps_x: taps(self.x, columns),
            taps_y: taps(self.y, lines),
            tap_x: from.place,
            tap_y: from.line,
            average: self.average.into(),
            min: self.limits[0].into(),
            max: self.limits[1].into(),
        })
    }

    pub(crate) fn emit(&self, builder: &mut Builder) -> Result<(), Error> {
        let Self { y, x, channels, .. } = *self;
        if [y.dilation, x.dilation] != [1, 1] {
            return Err(Error::Dilation);
        }
        // The second limit keeps an instruction within the vector engine's.
        let fit = |sizes: [u32; 3]| {
            patch_fits(&y, &x, sizes)
                && u64::from(sizes.iter().product::<u32>()) * u64::from(y.taps * x.taps) <= 1 << 26
        };
        let [lines, columns, depth] =
            shrink([y.outputs()?, x.outputs()?, channels.min(1024)], fit)?;
        let (across, mut half) = (runs(&x, columns)?, 0);
        for lines in runs(&y, lines)? {
            for (&columns, part) in across
                .iter()
                .flat_map(|columns| pieces(channels, depth).map(move |part| (columns, part)))
            {
                let (from, to) = (half, 2 * BANK + half);
                half = BANK - half;
                let (rows, places) = (y.cover(lines).0, x.cover(columns).0);
                builder.load(tile(INPUT, from, [x.size, channels], [rows, places, part]))?;
                let views =
                    [View::dense(from, places.1, part.1), View::dense(to, columns.1, part.1)];
                builder.push(self.instruction([lines, columns, part], views), &[from], Some(to))?;
                builder.store(tile(
                    OUTPUT,
                    to,
                    [x.outputs()?, channels],
                    [lines, columns, part],
                ))?;
            }
        }
        Ok(())
    }
}
