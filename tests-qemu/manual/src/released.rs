//! Uses each Rust name that the manual of release 0.1.0 shows, in the way that it shows it. Users'
//! programs do the same, so this has to go on compiling without a change. `examples/` has the rest.

#![expect(dead_code, reason = "it only has to compile")]

use firstlight_compiler::{
    Add, Axis, Convolution, Kind, Layout, Operator, Output, Pool, Scale, depthwise_weights,
};
use firstlight_firmware::drivers::npu::{Client, Job, Npu, Queue, Terms};
use firstlight_firmware::hal::prelude::*;
use firstlight_firmware::kernels::{self, Kernel, Operands, Product};
use firstlight_firmware::pmu::{self, Counter, Event, Levels, Pmu};
use firstlight_firmware::prelude::*;
use firstlight_firmware::{cores, hal, time};

const TIMEOUT: Duration = Duration::from_millis(5);

const TEST: Test = Test::new("ext.released", firmware_md)
    .needs(&["ddr.addr_bus"])
    .on(&[Part::Power])
    .limit(TIMEOUT)
    .about("...");

register_bitfields![u32, Status [READY 0]];

fn work() -> u32 {
    7
}

fn firmware_md(t: &Context<'_>) -> Outcome {
    t.info("text");
    t.metric("name", 1_u32, "mV");
    t.error("text");
    t.progress("text");
    t.allow(TIMEOUT);
    ensure!(t.timed(work) == 7, "text");
    t.benchmark(|| _ = work());
    let _: &mut dyn hal::Power = &mut *t.power()?;
    let _: &mut dyn hal::Clocks = &mut *t.clocks()?;
    let _: &mut dyn hal::DdrController = &mut *t.ddr_controller()?;
    let _: &mut dyn hal::MatmulEngine = &mut *t.engine()?;
    t.dram()?;
    for core in cores::others() {
        let _: u32 = core.spawn(work)?.join(TIMEOUT)?;
    }
    Err(hal::Unsupported("text"))?;
    skip!("text")
}

fn waits(register: &ReadOnly<u32, Status::Register>) -> Outcome {
    Ok(time::wait_for("name", register, Status::READY::SET, TIMEOUT)?)
}

fn pmu_md() -> Outcome {
    let mut pmu = Pmu::detect()?;
    pmu.watch(Event::L1D_CACHE_REFILL)?;
    pmu.watch(Event::new(0x13, "mem_access"))?;
    let (_, counts) = pmu.measure(work);
    let _: [u64; 3] = [counts.instructions()?, counts.cycles?, counts.events[0]?];
    let runs = pmu.repeat(9, || _ = work());
    let (instructions, cycles) = (runs.instructions?, runs.cycles?);
    let _ =
        (instructions.minimum, instructions.median, cycles.maximum, cycles.spread(), runs.cpi());
    for core in pmu::together(TIMEOUT, |_| ()) {
        let core = core?;
        let _: [u64; 2] = [core.model, core.counts?.instructions()?];
    }
    Ok(())
}

fn counts(counter: Counter, levels: Levels) -> Outcome {
    counter.prepare(Event::INST_RETIRED, levels, 0);
    counter.start();
    ensure!(counter.read() != 0, "{}", counter.diagnose());
    Ok(())
}

fn kernels_md(shape: Shape, a: [i8; 4], b: [i8; 4], mut c: [i32; 4]) -> Outcome {
    kernels::best().multiply(Product::dense(shape, &a, &b, &mut c)?)?;
    for kernel in [kernels::SCALAR, kernels::NEON, kernels::SDOT, kernels::SMMLA] {
        kernel.multiply(Product::new(Operands {
            shape,
            a: &a,
            b: &b,
            c: &mut c,
            strides: [2; 3],
        })?)?;
    }
    kernels::trials::all(&Kernel { name: "own", usable: || Ok(()), run: |_| () })?;
    Ok(())
}

fn driver_md(t: &Context<'_>, program: [[u8; 64]; 1], node: &Device<'_>) -> Outcome {
    let (mut npu, input, mut output) =
        (t.engine_as::<Npu>()?, t.buffer_of(&[1_u8])?, t.buffer::<u8>(1)?);
    let terms = Terms::INTERRUPT.within(Duration::from_millis(5));
    let job: Job<'_, 2> =
        npu.start_with(&program, [input.lend_input(), output.lend_output()], terms)?;
    let _: JobCounts = job.wait()?;
    npu.start(&program, [])?.wait()?;
    npu.hold(&[&input.lend_input()])?.run(&program, Terms { privileged: true, ..Terms::POLLED })?;
    let _: DeviceAddress = input.lend_input().address_for(node)?;
    defmt::println!("{=u32:#x}", 1_u32);

    let mut queue = Queue::new(&mut npu, [Client::new([input.lend_input()])]);
    queue.submit(0, [&program[..]], terms);
    if let Some(finished) = queue.poll().or_else(|| queue.wait()) {
        let _: (usize, JobCounts) = (finished.client, finished.result?);
    }
    Ok(())
}

fn operators_md(t: &Context<'_>) -> Outcome {
    let (mut npu, a, b) = (t.engine_as::<Npu>()?, t.buffer::<i8>(1)?, t.buffer::<i8>(1)?);
    let (mut c, channels) = (t.buffer::<i8>(1)?, t.buffer::<i32>(1)?);
    let output = Output::Int8 { zero: 0, min: 0, max: 127, single: false };
    let operator = Operator::Convolution(Convolution::product(512, 2304, 768, output));
    npu.run(
        &operator.compile()?,
        [a.lend_input(), b.lend_input(), c.lend_output(), channels.lend_input()],
    )?;

    let axis = Axis { size: 8, taps: 3, stride: 1, dilation: 1, padding: [1, 1] };
    let dense = Convolution {
        y: axis,
        x: axis,
        channels: 1,
        pad: 0,
        kind: Kind::Dense(1),
        output: Output::Sums,
    };
    let scale = Scale { zero: 0, multiplier: 1 << 30, exponent: 0 };
    let _: Vec<i8> = depthwise_weights(&[0; 9], 1, 1);
    for operator in [
        Operator::Convolution(Convolution { kind: Kind::Depthwise(1), ..dense }),
        Operator::Pool(Pool { y: axis, x: axis, channels: 1, average: true, limits: [-128, 127] }),
        Operator::Add(Add { count: 1, scales: [scale; 3], limits: [-128, 127] }),
        Operator::Lookup(1),
        Operator::Layout(Layout { places: 1, channels: 1, to_blocks: true, pad: 0 }),
    ] {
        let _: [u32; 4] = operator.sizes()?;
        npu.run_with(&operator.compile()?, [], Terms::POLLED)?;
    }
    Ok(())
}

/// A driver with only the methods that the release required. New ones need defaults.
struct Least;

impl Clocks for Least {
    fn outputs(&self) -> &[Clock] {
        &[Clock { name: "bus", hz: 400_000_000 }]
    }

    fn measure(&mut self, _output: usize) -> Result<u64> {
        Ok(0)
    }
}

impl Watchdog for Least {
    fn is_running(&self) -> bool {
        false
    }

    fn feed(&self) {}
}

const ROLES: [Role; 2] =
    [Role::Clocks(|_| Ok(Box::new(Least))), Role::Watchdog(|_| Ok(Box::new(Least)))];
