//! The arithmetic of a task, and its layouts in memory.

use super::task::{Requantisation, Task};
use crate::BusError;

/// The bytes that one pixel has in a plane.
const ATOM: usize = 16;
/// Weights come in blocks of this many kernels by this many channels.
const GROUP: usize = 32;

/// Why a task has no result.
pub(super) enum Failure {
    BusError,
    /// It never ends.
    Wedged,
    NotUnderstood(String),
}

impl From<BusError> for Failure {
    fn from(_: BusError) -> Self {
        Self::BusError
    }
}

/// What goes wrong in a task that ends.
pub(super) struct Flaws {
    /// The channel and the kernel, each modulo [`GROUP`], of the MACs whose products are 0.
    pub dead_macs: Vec<(usize, usize)>,
    /// These are 0 in the addresses of the input.
    pub lost_address_bits: u64,
    pub overruns: bool,
    pub garbles: bool,
}

/// Reads this many bytes at an address.
type Read<'a> = &'a mut dyn FnMut(u64, usize) -> Result<Vec<u8>, Failure>;

/// The input as `[row][column][channel]`.
fn input(task: &Task, flaws: &Flaws, read: Read<'_>) -> Result<Vec<i16>, Failure> {
    let [rows, columns] = task.input_size;
    let mut values = vec![0; rows * columns * task.channels];
    for plane in 0..task.channels / ATOM {
        let address = (task.input + plane as u64 * task.input_stride) & u64::from(u32::MAX);
        let bytes = read(address & !flaws.lost_address_bits, rows * columns * ATOM)?;
        for (at, byte) in bytes.into_iter().enumerate() {
            let pixel = at / ATOM;
            let byte = if pixel / columns < task.buffered_rows { byte } else { !byte };
            values[pixel * task.channels + plane * ATOM + at % ATOM] = byte.cast_signed().into();
        }
    }
    Ok(values)
}

/// The weights as `[kernel][row][column][channel]`.
fn weights(task: &Task, flaws: &Flaws, read: Read<'_>) -> Result<Vec<i16>, Failure> {
    let &Task { kernels, channels, kernel_size: [rows, columns], .. } = task;
    let taps = rows * columns;
    let mut values = vec![0; kernels * taps * channels];
    let mut bytes = read(task.weights, values.len())?.into_iter();
    let groups =
        |all: usize| (0..all).step_by(GROUP).map(move |first| first..all.min(first + GROUP));
    for kernel_group in groups(kernels) {
        for (channel_group, tap) in
            groups(channels).flat_map(|it| (0..taps).map(move |tap| (it.clone(), tap)))
        {
            for kernel in kernel_group.clone() {
                for (channel, byte) in channel_group.clone().zip(&mut bytes) {
                    let is_dead = flaws.dead_macs.contains(&(channel % GROUP, kernel % GROUP));
                    let weight = i16::from(byte.cast_signed()).wrapping_add(task.weight_offset);
                    values[(kernel * taps + tap) * channels + channel] =
                        if is_dead { 0 } else { weight };
                }
            }
        }
    }
    Ok(values)
}

/// The input that the kernels cover for one pixel of the output, with its padding.
fn patch(task: &Task, input: &[i16], pixel: usize) -> Vec<i16> {
    let place = [pixel / task.output_size[1], pixel % task.output_size[1]];
    let mut patch = Vec::new();
    for tap in 0..task.kernel_size[0] * task.kernel_size[1] {
        let tap = [tap / task.kernel_size[1], tap % task.kernel_size[1]];
        let inside = [0, 1].map(|axis| {
            let at = (place[axis] * task.stride[axis] + tap[axis]).checked_sub(task.padding[axis]);
            at.filter(|&at| at < task.input_size[axis])
        });
        match inside {
            [Some(row), Some(column)] => patch.extend(
                &input[(row * task.input_size[1] + column) * task.channels..][..task.channels],
            ),
            _ => patch.extend(std::iter::repeat_n(i16::from(task.pad_value), task.channels)),
        }
    }
    patch
}

/// It rounds to the nearest. Which way a tie goes on the chip is not known.
fn requantise(sum: i32, bias: i32, how: &Requantisation) -> u8 {
    let scaled = (i64::from(sum) + i64::from(bias)) * how.multiplier;
    let value = ((scaled + (1 << how.shift >> 1)) >> how.shift) + how.zero_point;
    value.clamp(i8::MIN.into(), i8::MAX.into()).to_le_bytes()[0]
}

/// The planes of the output, each with its address.
pub(super) fn run(
    task: &Task,
    flaws: &Flaws,
    read: Read<'_>,
) -> Result<Vec<(u64, Vec<u8>)>, Failure> {
    let (input, weights) = (input(task, flaws, read)?, weights(task, flaws, read)?);
    let biases = task.requantisation.as_ref().map(|it| read(it.biases, 4 * task.kernels));
    let biases = biases.transpose()?.unwrap_or_default();
    let (pixels, width) =
        (task.output_size[0] * task.output_size[1], if biases.is_empty() { 4 } else { 1 });
    let mut planes = vec![vec![0; pixels * ATOM]; (task.kernels * width).div_ceil(ATOM)];
    for pixel in 0..pixels {
        let patch = patch(task, &input, pixel);
        for (kernel, weights) in weights.chunks(patch.len()).enumerate() {
            let products = patch.iter().zip(weights).map(|(&a, &b)| i32::from(a) * i32::from(b));
            let sum = products.fold(0, i32::wrapping_add);
            let bytes = match &task.requantisation {
                Some(how) => {
                    [requantise(sum, i32::from_le_bytes(biases.as_chunks().0[kernel]), how); 4]
                }
                None => sum.to_le_bytes(),
            };
            let (plane, offset) = (kernel * width / ATOM, kernel * width % ATOM);
            planes[plane][pixel * ATOM + offset..][..width].copy_from_slice(&bytes[..width]);
        }
    }
    let first_garbled = if flaws.garbles {
        0
    } else if task.places_later_planes {
        usize::MAX
    } else {
        1
    };
    planes.iter_mut().skip(first_garbled).flatten().step_by(7).for_each(|byte| *byte ^= 0x55);
    planes.last_mut().filter(|_| flaws.overruns).into_iter().for_each(|it| it.extend([0; ATOM]));
    Ok((0..).map(|plane| task.output + plane * task.output_stride).zip(planes).collect())
}
