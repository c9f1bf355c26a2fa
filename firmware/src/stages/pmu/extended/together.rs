//! The counters of all cores at once.

use alloc::vec::Vec;
use core::arch::asm;

use tock_registers::LocalRegisterCopy;

use super::{counting_pmu, instructions};
use crate::cause::pmu::CoreMiscount;
use crate::cores::CoreError;
use crate::pmu;
use crate::prelude::*;
use crate::stages::cpu::Model;
use crate::time::{self, Duration};

register_test!(
    Test::new("pmu.together", together)
        .about("Counts on all cores at once, and sums by the kind of core")
        .needs(&["pmu.cores"])
);

/// The instructions of `taking_turns`.
const TAKING_TURNS: u64 = 1 + 20 * (3 + instructions(2500));

/// A loop of known length, in which an emulator runs the other cores too.
#[inline(always)]
fn taking_turns(_core: usize) {
    // SAFETY: changes only the registers that it declares, and the flags.
    unsafe {
        asm!("mov {turns}, #20", "0: yield", "mov {left}, #2500", "1: subs {left}, {left}, #1",
             "b.ne 1b", "subs {turns}, {turns}, #1", "b.ne 0b",
             turns = out(reg) _, left = out(reg) _, options(nomem, nostack));
    }
}

/// The cores of one model.
struct Kind {
    model: u64,
    cores: usize,
    instructions: u64,
    cycles: u64,
}

/// Each core's counts from the sample in which it counted the fewest instructions. The times at which
/// the cores started are those of the first sample.
fn least_together() -> Vec<Result<pmu::CoreCounts, CoreError>> {
    let sample = || pmu::together(Duration::from_secs(1), taking_turns);
    let counted = |it: &pmu::CoreCounts| it.counts.as_ref().ok()?.instructions().ok();
    let mut least = sample();
    for _ in 1..pmu::SAMPLES {
        if least.iter().flatten().all(|it| counted(it) <= Some(TAKING_TURNS)) {
            break;
        }
        for pair in least.iter_mut().zip(sample()) {
            match pair {
                (Ok(least), Ok(next)) if counted(&next) < counted(least) => {
                    least.counts = next.counts
                }
                (least @ Ok(_), failed @ Err(_)) => *least = failed,
                _ => {}
            }
        }
    }
    least
}

fn together(t: &Context<'_>) -> Outcome {
    counting_pmu()?;
    let (mut kinds, mut starts) = (Vec::<Kind>::new(), None);
    for found in least_together() {
        let pmu::CoreCounts { core, model, start, counts } = match found {
            // Those are for cpu.cores to report.
            Err(CoreError::Unstartable(..) | CoreError::Dead(..)) => continue,
            other => other?,
        };
        let counts = counts?;
        let (instructions, cycles) = (counts.instructions()?, counts.cycles?);
        if instructions > TAKING_TURNS && instructions == cycles && pmu::is_emulated() {
            skip!("core {core} counts the other cores' instructions too, as in a stock QEMU");
        }
        ensure!(
            instructions == TAKING_TURNS,
            CoreMiscount { core, expected: TAKING_TURNS, count: instructions }
        );
        let (first, last) = starts.unwrap_or((start, start));
        starts = Some((start.min(first), start.max(last)));
        match kinds.iter_mut().find(|kind| kind.model == model) {
            Some(kind) => {
                kind.cores += 1;
                kind.instructions += instructions;
                kind.cycles += cycles;
            }
            None => kinds.push(Kind { model, cores: 1, instructions, cycles }),
        }
    }
    for &Kind { model, cores, instructions, cycles } in &kinds {
        let model = Model(LocalRegisterCopy::new(model));
        t.info(format_args!("{cores} x {model}: {instructions} instructions, {cycles} cycles"));
    }
    let count = kinds.iter().map(|kind| kind.cores).sum::<usize>();
    t.metric("cores", count, "");
    t.metric("kinds", kinds.len(), "");
    t.metric("instructions", kinds.iter().map(|kind| kind.instructions).sum::<u64>(), "");
    if let Some((first, last)) = starts {
        t.metric("start_spread", (last.0 - first.0) * 1_000_000_000 / time::frequency(), "ns");
    }
    crate::stages::skip_unless_all_cores(t, count)
}
