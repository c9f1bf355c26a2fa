//! The DMA and the MACs of each core of the RK3588's NPU, told apart by products in which each result
//! comes from one MAC.

use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;

use firstlight_gemm::{compare, diagnosis, operands, scalar};
use firstlight_rk3588_task::GROUP;

use super::cores::{each_core, of_each_node};
use super::of_core;
use crate::cause::compute::FailsWithAddressBit;
use crate::cause::rk3588::{OnNpuCore, WrongWherePlaced};
use crate::dma::GUARD;
use crate::drivers::rk3588::job::{Job, REACH};
use crate::drivers::rk3588::npu_core::Core;
use crate::hal::{Result, Shape, Unsupported};
use crate::prelude::*;
use crate::time::Duration;

const TIME_FOR_A_JOB: Duration = Duration::from_secs(2);

/// Two blocks of weights each way, since a wrong layout shows only with several.
pub(super) const SHAPE: Shape = Shape { m: 2 * GROUP, n: 2 * GROUP, k: 2 * GROUP };

pub(super) struct Operands {
    pub a: Vec<i8>,
    pub b: Vec<i8>,
}

impl Operands {
    /// No operand is 0, so no product is.
    pub(super) fn dense(seed: u32) -> Self {
        let mut values = operands(seed).filter(|&value| value != 0);
        let a = values.by_ref().take(SHAPE.m * SHAPE.k).collect();
        Self { a, b: values.take(SHAPE.k * SHAPE.n).collect() }
    }

    /// A is diagonal, so C's row is the channel of the MAC that it comes from, and its column the kernel.
    pub(super) fn sparse(seed: u32) -> Self {
        let mut operands = Self::dense(seed);
        let others =
            operands.a.iter_mut().enumerate().filter(|(at, _)| at / SHAPE.k != at % SHAPE.k);
        others.for_each(|(_, value)| *value = 0);
        operands
    }

    pub(super) fn multiply(&self, core: &Core) -> Result<Vec<i32>> {
        core.multiply(SHAPE, &self.a, &self.b, None)
    }

    pub(super) fn expected(&self) -> Vec<i32> {
        let mut c = vec![0; SHAPE.m * SHAPE.n];
        scalar(SHAPE, &self.a, &self.b, &mut c);
        c
    }
}

register_test!(
    of_each_node("npu.rk3588_job_dma", dma)
        .about("Has each core read and write DRAM with each address bit changed")
        .needs(&["npu.power_on", "ddr.addr_bus"])
        .needed_by(&["matmul.engine", "matmul.engine_extremes", "model.infer"])
);

fn dma(t: &Context<'_>) -> Outcome {
    super::npu_nodes(t)?;
    // Each place is aligned to its size, so all the addresses in it have the same high bits.
    let length = Job::footprint(SHAPE);
    let size = (length + 2 * GUARD).next_power_of_two() as u64;
    let place = |address: u64| (address < REACH).then(|| t.buffer_from::<u8>(address, length))?;
    let reached = t.buffer_ranges()?.iter().map(|free| free.start..free.end.min(REACH));
    let largest = reached.max_by_key(|range| range.end.saturating_sub(range.start));
    let home = largest.map_or(0, |range| range.start.next_multiple_of(2 * size));
    let Some(mut at_home) = place(home) else {
        return Err(Unsupported("no DRAM that it reaches is free").into());
    };
    let others = (size.ilog2()..u32::BITS).filter_map(|bit| Some((bit, place(home ^ 1 << bit)?)));
    let mut others = Vec::from_iter(others);
    each_core(t, "jobs with their buffers all over DRAM", |core| {
        // An address that loses its bit falls on these buffers, which are left with other operands.
        let at_home = run_in(core, &mut at_home, 0);
        for (bit, space) in &mut others {
            t.allow(TIME_FOR_A_JOB);
            // The bit is bad if changing it either breaks the job, or mends it.
            let (address, why) = match (&at_home, &run_in(core, space, *bit)) {
                (Ok(()), Err(why)) => (home ^ 1 << *bit, why.to_string()),
                (Err(why), Ok(())) => (home, why.to_string()),
                _ => continue,
            };
            return Err(FailsWithAddressBit { bit: *bit, address, reason: &why }.into());
        }
        at_home?;
        t.metric(&of_core(core.number, "bits"), others.len(), "");
        Ok(())
    })
}

/// A few wrong results are left to `npu.rk3588_macs`. No MAC, channel or kernel makes a quarter of them.
fn run_in(core: &Core, space: &mut [u8], seed: u32) -> Result<()> {
    let (operands, address) = (Operands::sparse(seed), space.as_ptr().addr() as u64);
    let mut job = Job::new(space, SHAPE, &operands.a, &operands.b);
    core.run(&mut job, None)?;
    let (found, expected) = (job.results()?, operands.expected());
    match compare(&found, &expected, SHAPE.n, None) {
        Err(mismatch) if 4 * mismatch.results.wrong > found.len() => {
            Err(WrongWherePlaced { address, mismatch }.into())
        }
        _ => Ok(()),
    }
}

register_test!(
    of_each_node("npu.rk3588_macs", macs)
        .about("Uses each MAC of each core by itself, and names a bad one by channel and kernel")
        .needs(&["npu.rk3588_job_dma"])
        .needed_by(&["matmul.engine", "matmul.engine_extremes"])
);

fn macs(t: &Context<'_>) -> Outcome {
    const ROUNDS: u32 = 16;
    each_core(t, "each MAC by itself", |core| {
        let (mut wrong, mut first) = (vec![0; GROUP * GROUP], None);
        for operands in (0..ROUNDS).map(Operands::sparse) {
            let (found, expected) = (operands.multiply(core)?, operands.expected());
            for at in (0..found.len()).filter(|&at| found[at] != expected[at]) {
                wrong[at / SHAPE.n % GROUP * GROUP + at % GROUP] += 1;
            }
            first = first.or(compare(&found, &expected, SHAPE.n, None).err());
        }
        let suspects = diagnosis::bad_macs(&wrong, GROUP);
        suspects.iter().for_each(|cause| t.report(OnNpuCore { npu_core: core.number, cause }));
        if !suspects.is_empty() {
            t.info("a MAC's row is the input channel modulo 32, and its column is the kernel modulo 32");
        }
        first.map_or(Ok(()), |mismatch| Err(mismatch.into()))
    })
}
