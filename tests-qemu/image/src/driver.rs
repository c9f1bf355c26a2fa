//! The NPU's driver at its edges: when a job ends, deadlines, the queue, and the trace.

use alloc::string::ToString;
use alloc::vec::Vec;

use firstlight_firmware::drivers::npu::{Client, JobError, NPU, Npu, Queue, Terms};
use firstlight_firmware::memory::Memory;
use firstlight_firmware::prelude::*;
use firstlight_firmware::time::{Duration, Instant, wait_for, wait_until};
use firstlight_hsi::assembler::assemble;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{Encoded, Engine};
use firstlight_hsi::registers::npu::{Command, Status};
use tock_registers::interfaces::{Readable, Writeable};

use crate::registers_of;

const COPY: &str = "load region=0 sram=0 bytes=64 signal=1\nstore region=1 sram=0 bytes=64 wait=1";
/// It takes 1,280 us, and next to none of the host's time.
const SLOW: &str = "load region=0 sram=0 bytes=65536 x=10\n";
const SLOW_LOADS: usize = 100;

macro_rules! driver_test {
    ($name:literal, $run:expr) => {
        register_test!(Test::new($name, $run).on(&[NPU]).needs(&["npu.dma"]));
    };
}

fn program(source: &str) -> Vec<Encoded> {
    assemble(source).map(Result::unwrap).collect()
}

driver_test!("ext.driver.ends_before_the_wait", |t| {
    let (source, mut target) = (t.buffer_of(&[7_u8; 64])?, t.buffer::<u8>(64)?);
    let mut npu = t.engine_as::<Npu>()?;
    let regions = [source.lend_input(), target.lend_output()];
    let job = npu.start_with(
        &program(COPY),
        regions,
        Terms::INTERRUPT.within(Duration::from_micros(50)),
    )?;
    // A job that has ended is good, however late it is collected.
    ensure!(
        !wait_until(Duration::from_micros(200), || false) && job.is_due(),
        "it is still running"
    );
    job.wait()?;
    ensure!(*target == *source, "the copy is wrong");
    Ok(())
});

// The jobs' lengths step across the moment at which the wait begins, and far past it.
driver_test!("ext.driver.ends_around_the_wait", |t| {
    let (source, mut npu) = (t.buffer::<u8>(1 << 16)?, t.engine_as::<Npu>()?);
    for (bytes, runs) in (1..=400).flat_map(|step| [(64 * step, 1), (64 * step, 8)]) {
        let load = program(&alloc::format!("load region=0 sram=0 bytes={bytes} x={runs}"));
        let job = npu.start_with(&load, [source.lend_input()], Terms::INTERRUPT)?;
        let began = Instant::now();
        let counts = job.wait()?;
        ensure!(counts.ddr_bytes == bytes * runs, "{counts:?}");
        ensure!(began.elapsed_nanos() < 1_000_000, "the core slept through the interrupt");
    }
    Ok(())
});

driver_test!("ext.driver.ends_after_the_wait", |t| {
    let (source, mut npu) = (t.buffer::<u8>(1 << 16)?, t.engine_as::<Npu>()?);
    let job = npu.start_with(
        &program(&SLOW.repeat(SLOW_LOADS)),
        [source.lend_input()],
        Terms::INTERRUPT,
    )?;
    ensure!(!job.is_due(), "it has ended already");
    t.job_metrics(t.timed(|| job.wait())?);
    Ok(())
});

driver_test!("ext.driver.fault", |t| {
    match t.engine_as::<Npu>()?.start_with(&program(COPY), [], Terms::INTERRUPT)?.wait() {
        Err(JobError::Fault { index: 0, .. }) => Ok(()),
        other => Err(alloc::format!("{other:?}").into()),
    }
});

driver_test!("ext.driver.deadline", |t| {
    let (source, mut npu) = (t.buffer::<u8>(1 << 16)?, t.engine_as::<Npu>()?);
    let slow = program(&SLOW.repeat(SLOW_LOADS));
    for terms in [Terms::POLLED, Terms::INTERRUPT] {
        registers_of(&npu).SCRATCH.set(1);
        let short = terms.within(Duration::from_micros(300));
        let late = npu.start_with(&slow, [source.lend_input()], short)?.wait();
        let named = matches!(
            late,
            Err(JobError::Stuck {
                stuck: Some((Engine::Load, 23)),
                still_working: true,
                reset: Ok(()),
                ..
            })
        );
        ensure!(named, "{late:?}");
        ensure!(registers_of(&npu).SCRATCH.get() == 0, "the NPU was not reset");
        ensure!(late.is_err_and(|why| !why.to_string().contains("stuck")), "it is called stuck");
        npu.start_with(&slow, [source.lend_input()], terms)?.wait()?;
        // No instruction takes as long as the limit.
        npu.start_with(&slow, [source.lend_input()], short.while_progressing())?.wait()?;
    }
    Ok(())
});

driver_test!("ext.driver.queue", |t| {
    let (source, mut target) = (t.buffer_of(&[7_u8; 64])?, t.buffer::<u8>(64)?);
    let (other, mut npu) = (t.buffer::<u8>(1 << 16)?, t.engine_as::<Npu>()?);
    let [load, store] =
        ["load region=0 sram=0 bytes=64", "store region=1 sram=0 bytes=64"].map(program);
    let [copy, slow, long] = [COPY, &SLOW.repeat(SLOW_LOADS), &SLOW.repeat(1025)].map(program);
    let owner = Client::new([source.lend_input(), target.lend_output()]);
    let mut queue = Queue::new(&mut npu, [owner, Client::new([other.lend_input()])]);
    // The other client reaches for the owner's region 1, overruns its time, and overflows ICCM.
    for bad in [&copy, &slow, &long] {
        queue.submit(0, [&load[..], &store[..]], Terms::INTERRUPT);
        queue.submit(1, [&bad[..]], Terms::INTERRUPT.within(Duration::from_micros(300)));
    }
    for refusal in ["past the end of its region", "the NPU was reset", "does not fit ICCM"] {
        let mut polled = None;
        let ended = wait_until(Duration::from_millis(1), || {
            polled = queue.poll();
            polled.is_some()
        });
        let good = polled.filter(|_| ended).ok_or("the owner's request did not end")?;
        ensure!((good.client, good.result?.ddr_bytes) == (0, 128), "the owner's chain was cut");
        let bad = queue.wait().ok_or("a request was lost")?;
        let refused = bad.result.as_ref().is_err_and(|why| why.to_string().contains(refusal));
        ensure!(bad.client == 1 && refused, "{bad:?}");
    }
    ensure!(queue.wait().is_none(), "a request ran twice");
    queue.submit(1, [&slow[..]], Terms::POLLED);
    drop(queue);
    ensure!(registers_of(&npu).STATUS.get() == 0, "the job ran on without its queue");
    ensure!(*target == *source, "the copy is wrong");
    Ok(())
});

// The first client leaves data at both ends of SRAM, and then ends well, faults, or runs out of time.
driver_test!("ext.driver.queue_leaves_nothing", |t| {
    const LEAVE: &str = "load region=0 sram=0 bytes=64 x=2 sram_x=0x1fffc0";
    let (secret, mut found) = (t.buffer_of(&[7_u8; 1 << 16])?, t.buffer::<u8>(128)?);
    let [leave, fault, slow] = [LEAVE, COPY, &SLOW.repeat(SLOW_LOADS)].map(program);
    let look = program("store region=0 sram=0 bytes=64 x=2 sram_x=0x1fffc0 ddr_x=64");
    let (stray, mut npu) = (program("load region=1 sram=0 bytes=1"), t.engine_as::<Npu>()?);
    for (ending, fails) in [(&leave, false), (&fault, true), (&slow, true)] {
        found.poison();
        let owner = Client::new([secret.lend_input(), secret.lend_input()]);
        let mut queue = Queue::new(&mut npu, [owner, Client::new([found.lend_output()])]);
        queue.submit(0, [&leave[..], ending], Terms::POLLED.within(Duration::from_micros(300)));
        queue.submit(1, [&look[..]], Terms::POLLED);
        queue.submit(1, [&stray[..]], Terms::POLLED);
        queue.submit(0, [&leave[..]], Terms::POLLED);
        let mut next = || queue.wait().map(|it| it.result).ok_or("a request was lost");
        ensure!(next()?.is_err() == fails, "the first request ended otherwise");
        next()??;
        next()??;
        let strayed = next()?;
        ensure!(matches!(strayed, Err(JobError::Fault { address: 0, .. })), "{strayed:?}");
        // The queue is dropped with the secret on the chip.
        queue.submit(0, [&leave[..]], Terms::POLLED);
        queue.wait().ok_or("a request was lost")?.result?;
        drop(queue);
        ensure!(*found == [0; 128], "the second client read {:?}", &found[..]);
        let first = npu.iccm.range().start;
        ensure!(npu.iccm.read(first) == 0, "a client's program outlasted the queue");
        npu.start(&look, [found.lend_output()])?.wait()?;
        ensure!(*found == [0; 128], "a client's data outlasted the queue");
    }
    Ok(())
});

driver_test!("ext.driver.addresses", |t| {
    let (source, mut npu) = (t.buffer::<u8>(64)?, t.engine_as::<Npu>()?);
    npu.start(&program("load region=0 sram=0 bytes=64"), [source.lend_input()])?.wait()?;
    t.metric("offset", registers_of(&npu).REGION[0].BASE.get() - source.as_ptr() as u64, "");
    // The same job again, as a driver that ignored `dma-ranges` would start it.
    let registers = registers_of(&npu);
    registers.REGION[0].BASE.set(source.as_ptr() as u64);
    registers.COMMAND.write(Command::START::SET);
    wait_for("STATUS", &registers.STATUS, Status::FAULT::SET, Duration::from_millis(1))?;
    ensure!(registers.FAULT_CODE.get() == FaultCode::Bus as u32, "it is no bus error");
    Ok(())
});

register_test!(Test::new("ext.events", |_| {
    (0..70).for_each(|step| defmt::println!("step {=u8} of {=str}", step, "many"));
    Err("on purpose".into())
}));
