//! The stress test: every core, and the accelerator's DMA, load the memory bus at once.
//!
//! In a whole run the accelerator is not yet tested when DRAM is, and a broken one would fail a test of
//! DRAM. So its DMA joins in a second run of the same load, after the accelerator's own tests.

mod dma;
mod load;

use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use firstlight_memtest::Errors;
use firstlight_memtest::diagnosis::Layout;
use firstlight_platform::{Claim, bytes_in, free_pages};
use firstlight_protocol::{selects, without_device};

use self::dma::Dma;
use self::load::{Finding, Load, Worker};
use super::diagnosis;
use super::sweep::TIME_FOR_A_PIECE;
use crate::cause::ddr::{AtTemperature, WrongRead, WrongReads};
use crate::cause::power::TooHot;
use crate::hal::{Temperature, Unsupported};
use crate::memory::any_width::Evicting;
use crate::memory::caches;
use crate::prelude::*;
use crate::stages::soak::{self, Progress};
use crate::time::{Duration, Instant};
use crate::{cores, pmu};

/// How often the temperature is read.
const THERMOMETER: Duration = Duration::from_millis(100);
/// In the short form, the accelerator gets a job after this many of the boot core's blocks.
const BLOCKS_FOR_A_JOB: u64 = 64;

register_test!(
    Test::new("ddr.stress", stress)
        .about("Has every core copy and check bursts, over far more than the caches hold")
        .on(&[Part::Dram])
        .needs(&["ddr.patterns", "power.temperature"])
);

register_test!(
    Test::new("matmul.engine_stress", |t| run(t, true))
        .about("The load of ddr.stress, with the accelerator's DMA beside it")
        .on(&[Part::MatmulEngine, Part::Dram])
        .needs(&["matmul.engine_guard", "matmul.engine_macs", "power.temperature"])
);

/// The accelerator joins in if this test was chosen by name, none of the accelerator's was chosen or left
/// out, and its DMA reaches this DRAM.
fn stress(t: &Context<'_>) -> Outcome {
    let (only, skip) = (&t.options().only, &t.options().skip);
    let is_named = only.iter().any(|glob| without_device(glob) == "ddr.stress");
    let is_left_out = |test| skip.iter().any(|glob| selects(glob, test));
    let is_free = only.iter().all(|glob| glob.starts_with("ddr."))
        && !["npu.power_on", "matmul.engine_stress"].into_iter().any(is_left_out);
    let free = t.buffer_ranges()?;
    let is_free_memory =
        |it: &Range<u64>| free.iter().any(|free| it.start < free.end && free.start < it.end);
    let reaches = t.engine_node().is_ok_and(|node| node.dma_reach().iter().any(is_free_memory));
    let copies = || t.engine().is_ok_and(|engine| engine.capabilities().copies_operands);
    run(t, is_named && is_free && reaches && !copies())
}

/// What the boot core does between two blocks.
struct Supervisor<'t> {
    t: &'t Context<'t>,
    load: &'t Load,
    errors: Errors,
    ecc_has_corrected: bool,
    temperature: Option<Temperature>,
    hottest: Option<i32>,
    next_reading: Instant,
    progress: Progress,
}

impl Supervisor<'_> {
    fn read_thermometer(&mut self) {
        self.next_reading = Instant::after(THERMOMETER);
        self.temperature = self.t.power().and_then(|mut power| power.temperature()).ok();
        self.ecc_has_corrected |= diagnosis::check_ecc(self.t);
        let Some(Temperature { celsius, limit }) = self.temperature else { return };
        self.hottest = self.hottest.max(Some(celsius));
        if celsius >= limit && self.load.stop() {
            self.t.report(TooHot { celsius, limit });
        }
    }

    /// Logs new addresses as they are found, since bad memory may hang the board at any time.
    fn look(&mut self) {
        self.t.allow(2 * TIME_FOR_A_PIECE);
        for Finding { errors, pattern } in self.load.take_findings() {
            let known = self.errors.examples().len();
            self.errors.merge(&errors);
            for &bad in &self.errors.examples()[known..] {
                let temperature = self.temperature.map(|it| AtTemperature { celsius: it.celsius });
                self.t.report(WrongRead {
                    word: bad.into(),
                    sweep: &pattern.to_string(),
                    temperature,
                });
            }
        }
        if Instant::now() >= self.next_reading {
            self.read_thermometer();
        }
        if self.progress.is_due() {
            self.t.progress(format_args!(
                "{} %, {} MiB checked, {} wrong reads",
                self.load.percent(),
                self.load.checked() >> 20,
                self.errors.count()
            ));
        }
    }
}

/// For how many laps through the working set it runs, and for how long. The first limit ends it.
fn limits(t: &Context<'_>) -> (Option<u32>, Option<Duration>) {
    let laps = t.options().repeat.filter(|_| soak::is_chosen(t));
    // An emulator takes minutes over a second, and does not get hot.
    let full = Duration::from_millis(if pmu::is_emulated() { 50 } else { 30_000 });
    (laps, soak::time(t).or((t.options().full && laps.is_none()).then_some(full)))
}

fn run(t: &Context<'_>, with_dma: bool) -> Outcome {
    // Buffers are laid out one after another, so the accelerator's all lie between these two.
    let first = t.buffer::<u8>(1)?;
    let mut dma = with_dma.then(|| Dma::new(t)).transpose()?;
    let [start, end] = [first, t.buffer::<u8>(1)?].map(|buffer| buffer.as_ptr().addr() as u64);
    let free = free_pages(t.buffer_ranges()?, &[Claim::new(start..end + 1, "buffers")]);

    let ((laps, time), beyond_caches) = (limits(t), caches::well_above(t.board()));
    let is_long = laps.is_some() || time.is_some();
    let wanted = if is_long && !t.options().quick { bytes_in(&free) } else { beyond_caches };
    let load = Arc::new(Load::new(&free, wanted, beyond_caches, laps, time));
    let count = load.most_workers().min(1 + cores::others().len());
    if count == 0 {
        return Err(Unsupported("too little DRAM is free").into());
    }

    // A core that does not start is for cpu.cores to report. The others take its share.
    let starts = |core: &&'static cores::Core| {
        t.allow(2 * TIME_FOR_A_PIECE);
        core.spawn(|| ()).and_then(|running| running.join(TIME_FOR_A_PIECE)).is_ok()
    };
    let others = Vec::from_iter(cores::others().iter().take(count - 1).filter(starts));
    let (count, progress) = (1 + others.len(), Progress::new());
    let (errors, next_reading) = (Errors::default(), Instant::now());
    let mut supervisor = Supervisor {
        t,
        load: &load,
        errors,
        ecc_has_corrected: false,
        temperature: None,
        hottest: None,
        next_reading,
        progress,
    };
    supervisor.read_thermometer();
    if supervisor.temperature.is_none() {
        t.info("the chip's temperature cannot be read, so the load will not stop at its limit");
    }
    let (began, mut helpers) = (Instant::now(), Vec::new());
    for (number, core) in (1..).zip(others) {
        // SAFETY: the blocks are the test's DRAM. The harness recalls the cores before it unmaps that.
        let mut worker = unsafe { Worker::new(&load, number, count) };
        helpers.push(core.spawn(move || while worker.step() {})?);
    }
    // SAFETY: as for the others.
    let mut own = unsafe { Worker::new(&load, 0, count) };
    t.timed(|| {
        for block in 0_u64.. {
            supervisor.look();
            if !own.step() {
                break;
            } else if let Some(dma) = &mut dma
                && (is_long || block % BLOCKS_FOR_A_JOB == 0)
            {
                dma.job(t, &load, &mut || _ = own.step());
            }
        }
    });
    for helper in helpers {
        // Each block that any core finishes shows that the load goes on.
        let mut done = 0;
        while !helper.is_done() && core::mem::replace(&mut done, load.steps()) != load.steps() {
            let _ = crate::time::wait_until(TIME_FOR_A_PIECE, || {
                helper.is_done() || load.steps() != done
            });
            supervisor.look();
        }
        helper.join(TIME_FOR_A_PIECE)?;
    }
    supervisor.look();
    supervisor.read_thermometer();

    let Supervisor { errors, hottest, ecc_has_corrected, .. } = supervisor;
    t.metric("cores", count, "");
    t.metric("working_set", load.bytes(), "B");
    t.metric("checked", load.checked(), "B");
    dma.into_iter().for_each(|dma| dma.conclude(t));
    t.metric("duration", began.elapsed_nanos() / 1_000_000, "ms");
    t.metric("wrong_reads", errors.count(), "");
    hottest.inspect(|&celsius| t.metric("hottest", celsius, "C"));
    if errors.count() != 0 {
        let pins = t.ddr_controller().ok().and_then(|controller| controller.pins());
        // SAFETY: no buffer is in these ranges, and the cores have finished with them.
        diagnosis::explain(
            t,
            &mut unsafe { Evicting::new(&free) },
            Layout { ranges: &free, pins },
            &errors,
        );
        t.report(WrongReads { passes: None, count: errors.count(), lines: &errors.by_line(pins) });
    } else if ecc_has_corrected {
        diagnosis::log_bad_pages(t, &free);
    }
    Ok(())
}
