//! Operators that pick their results from an input.

use alloc::vec::Vec;

use firstlight_protocol::bundle::Walk;

use crate::strided::walk;
use crate::{Input, Output, Result};

pub(crate) fn copy(Walk { start, lengths, strides }: &Walk, input: Input<'_>, to: Output<'_>) {
    let (run, outer) = match (lengths.split_last(), strides.last()) {
        (Some((&run, outer)), Some(1)) => (run as usize, outer),
        _ => (1, &lengths[..]),
    };
    let strides = [Vec::from_iter(strides.iter().map(|&it| (it as isize).cast_unsigned()))];
    let mut written = 0;
    walk(outer, &strides, |[offset]| {
        let from = (*start as usize).wrapping_add(offset);
        to.bytes[written..][..run].copy_from_slice(&input.bytes[from..][..run]);
        to.pace.advance(run);
        written += run;
    });
}

pub(crate) fn look_up(input: Input<'_>, table: Input<'_>, mut to: Output<'_>) {
    for (index, element) in input.bytes.chunks(input.ty.element.bytes() as usize).enumerate() {
        let entry = element.iter().rfold(0, |entry, &byte| entry << 8 | usize::from(byte));
        to.put(index, table.at(entry));
    }
}

pub(crate) fn gather(
    sizes: [u32; 3],
    lengths: &[u32],
    inputs: &[Input<'_>],
    to: Output<'_>,
) -> Result<()> {
    let ([batches, outer, bytes], indices) = (sizes.map(|it| it as usize), inputs[1]);
    let lists = indices.count() / batches / lengths.len();
    for (number, result) in to.bytes.chunks_mut(bytes).enumerate() {
        let list = number / lists / outer * lists + number % lists;
        let mut run = number / lists;
        for (axis, &length) in lengths.iter().enumerate() {
            let index = u32::try_from(indices.at(list * lengths.len() + axis)).ok();
            let index = index.filter(|&it| it < length).ok_or("an index is out of range")?;
            run = run * length as usize + index as usize;
        }
        result.copy_from_slice(&inputs[0].bytes[run * bytes..][..bytes]);
        to.pace.advance(bytes);
    }
    Ok(())
}
