//! Maximum and average pooling. Padding counts for neither, so windows at an edge are smaller.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{self, Operation};

use crate::program::{BANK, Builder, tile};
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
fn runs(axis: &Axis, longest: u32) -> Result<Vec<(u32, u32)>, Error> {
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
    pub(crate) fn emit(&self, builder: &mut Builder) -> Result<(), Error> {
        let Self { y, x, channels, average, limits } = *self;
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
                let patch = tile(INPUT, from, [x.size, channels], [rows, places, part]);
                builder.load(patch)?;
                let step = |count: u32, stride: u32| if count > 1 { stride } else { 0 };
                let (down, along) = (step(lines.1, y.stride), step(columns.1, x.stride));
                let pool = instruction::Pool {
                    from,
                    to,
                    channels: part.1,
                    x: columns.1,
                    y: lines.1,
                    from_x: along * patch.sram_x,
                    from_y: down * patch.sram_y,
                    to_x: part.1,
                    to_y: columns.1 * part.1,
                    taps_x: places.1 - (columns.1 - 1) * along,
                    taps_y: rows.1 - (lines.1 - 1) * down,
                    tap_x: patch.sram_x,
                    tap_y: patch.sram_y,
                    average: average.into(),
                    min: limits[0].into(),
                    max: limits[1].into(),
                };
                builder.push(Operation::Pool(pool), &[from], Some(to))?;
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
