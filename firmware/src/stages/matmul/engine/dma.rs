//! Any accelerator's DMA: that it writes only its results, and reaches all the memory that it should.

use alloc::vec::Vec;

use firstlight_gemm::compare;

use super::{HARDWARE, Inputs, TIME_FOR_A_JOB, first_job, unless_unsupported};
use crate::Stop;
use crate::cause::compute::{self as cause, Operand};
use crate::dma::{GUARD, Misuse, POISON};
use crate::hal::Shape;
use crate::prelude::*;
use crate::stages::accelerator::{Accelerator, JobBuffers};

/// Operands for one job of about this shape, which need no padding.
fn unpadded(accelerator: &Accelerator<'_>, shape: Shape, seed: u32) -> Inputs {
    let capabilities = accelerator.capabilities;
    let job = first_job(accelerator, shape);
    let mut inputs = Inputs::random(capabilities.padded(job), seed);
    // More terms than these might overflow.
    inputs.b[job.k * inputs.shape.n..].fill(0);
    inputs
}

/// Runs one job with its buffers in `space`. Checks its results, its inputs and their guards.
fn run_in(
    t: &Context<'_>,
    accelerator: &mut Accelerator<'_>,
    inputs: &Inputs,
    space: &mut [u8],
) -> Outcome {
    t.allow(TIME_FOR_A_JOB);
    let mut job = JobBuffers::carve(space, inputs.shape);
    job.a.copy_from_slice(&inputs.a);
    job.b.copy_from_slice(&inputs.b);
    job.run(&mut *accelerator.engine, accelerator.method)?;
    for (buffer, sent, operand) in
        [(&mut job.a, &inputs.a, Operand::A), (&mut job.b, &inputs.b, Operand::B)]
    {
        // The cache still has what the CPU wrote.
        buffer.flush();
        buffer.check_guards()?;
        ensure!(**buffer == **sent, cause::WritesInput { operand });
    }
    job.c.check_output()?;
    Ok(compare(&job.c, &inputs.expected(), inputs.shape.n, None)?)
}

register_test!(
    Test::new("matmul.engine_guard", guard)
        .about("Checks that ragged products leave their inputs and 16 KiB on each side untouched")
        .on(HARDWARE)
        .needs(&["matmul.engine"])
);

fn guard(t: &Context<'_>) -> Outcome {
    const MARGIN: usize = 16 << 10;
    let (mut accelerator, mut jobs) = (Accelerator::new(t)?, 0_u32);
    for (seed, [m, n, k]) in (0..).zip([[1, 1, 1], [3, 1, 5], [2, 7, 3], [17, 33, 9], [16, 16, 16]])
    {
        let inputs = unpadded(&accelerator, Shape { m, n, k }, seed);
        let job = MARGIN..MARGIN + JobBuffers::footprint(inputs.shape);
        let mut space = t.buffer::<u8>(job.end + MARGIN)?;
        space.flush();
        let outcome = run_in(t, &mut accelerator, &inputs, &mut space[job.clone()]);
        space.flush();
        let mut margins = space[..job.start].iter().chain(&space[job.end..]);
        if let Some(byte @ &value) = margins.find(|&&byte| byte != POISON) {
            let results =
                job.end - crate::dma::Buffer::<i32>::footprint(inputs.shape.m * inputs.shape.n);
            let buffer = space.as_ptr().addr() + results + GUARD;
            return Err(Misuse::Outside {
                buffer,
                address: core::ptr::from_ref(byte).addr(),
                value,
            }
            .into());
        }
        unless_unsupported(
            t,
            format_args!("{} is", inputs.shape),
            outcome.inspect(|()| jobs += 1),
        )?;
    }
    if jobs == 0 {
        skip!("its driver takes none of these shapes");
    }
    t.metric("jobs", jobs, "");
    Ok(())
}

register_test!(
    Test::new("matmul.engine_reach", reach)
        .about("Runs a job with each address bit changed, and at both ends of each range of DRAM")
        .on(HARDWARE)
        .with_all_dram()
        .needs(&["matmul.engine_guard", "ddr.byte_mask"])
);

fn reach(t: &Context<'_>) -> Outcome {
    let (node, mut accelerator) = (t.engine_node()?, Accelerator::new(t)?);
    if accelerator.capabilities.copies_operands {
        skip!("its driver copies the operands, so its DMA never sees their addresses");
    }
    let shape = Shape { m: 4, n: 4, k: 8 };
    let length = JobBuffers::footprint(unpadded(&accelerator, shape, 0).shape);
    // Each place is aligned to its size, so all the addresses in it have the same high bits.
    let size = (length + 2 * GUARD).next_power_of_two() as u64;
    let place = |address: u64| {
        node.dma_address_of(address..address.checked_add(size)?)?;
        t.buffer_from::<u8>(address, length)
    };
    let reach = node.dma_reach();
    let reached = t.buffer_ranges()?.iter().flat_map(|free| {
        reach.iter().map(|reach| free.start.max(reach.start)..free.end.min(reach.end))
    });
    let ranges =
        Vec::from_iter(reached.filter(|range| range.start.saturating_add(4 * size) <= range.end));
    let largest = ranges.iter().max_by_key(|range| range.end - range.start);
    let home = largest.map_or(0, |range| range.start.max(1).next_multiple_of(2 * size));
    let Some(mut at_home) = place(home) else { skip!("no DRAM that it reaches is free") };
    let mut seeds = 0..;
    let mut run = |space: &mut [u8]| {
        let inputs = unpadded(&accelerator, shape, seeds.next().unwrap_or(0));
        run_in(t, &mut accelerator, &inputs, space)
    };
    // An address that loses its bit falls on these buffers, which are left with other operands.
    run(&mut at_home)?;

    let mut bits = 0_u32;
    for bit in size.ilog2()..u64::BITS {
        let address = home ^ 1 << bit;
        let Some(mut space) = place(address) else { continue };
        let outcome = run(&mut space).inspect(|()| bits += 1);
        if let Err(Stop::Fail(why)) = unless_unsupported(t, format_args!("bit {bit} is"), outcome) {
            return Err(cause::FailsWithAddressBit { bit, address, reason: &why }.into());
        }
    }
    t.metric("bits", bits, "");

    // The harness keeps track of only so many places, so the highest addresses come first.
    let ends = ranges
        .iter()
        .rev()
        .flat_map(|range| [(range.end / size - 1) * size, range.start.next_multiple_of(size)]);
    let mut places = 0_u32;
    for address in ends {
        let Some(mut space) = place(address) else { continue };
        let outcome = run(&mut space).inspect(|()| places += 1);
        if let Err(Stop::Fail(why)) =
            unless_unsupported(t, format_args!("{address:#x} is"), outcome)
        {
            return Err(cause::FailsAtAddress { address, reason: &why }.into());
        }
    }
    t.metric("ends", places, "");
    t.metric("ranges", ranges.len(), "");
    if bits + places == 0 {
        skip!("its driver takes buffers at no other address");
    }
    Ok(())
}
