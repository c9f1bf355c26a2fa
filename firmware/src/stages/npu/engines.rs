//! The NPU's engines, whatever they compute: that they finish, count, and keep in step.

use alloc::format;
use alloc::string::String;

use firstlight_hsi::instruction::Engine::{self, Load, Matrix, Store, Vector};
use tock_registers::interfaces::Readable;

use super::assembled;
use super::dma::{check_transfer, pattern, read_sram, write_sram};
use crate::Stop;
use crate::cause::npu as cause;
use crate::dma::{Buffer, POISON};
use crate::drivers::npu::evidence;
use crate::drivers::npu::{NPU, Npu};

use crate::prelude::*;

/// The sizes of work, chosen so that the counters' low bits take both values.
const SIZES: [u32; 3] = [3, 86, 249];
const BYTES_FOR_A_SIZE: u32 = 61;
const MACS_FOR_A_SIZE: u32 = 63 * 255;
/// An address that is inside a bank on every geometry, with room for any work on both sides of it.
const SEAM: u32 = 63 << 10;

/// One instruction for an engine, which keeps to its [extent](Self::extent) of SRAM from `at`.
#[derive(Clone, Copy)]
struct Work {
    engine: Engine,
    size: u32,
    at: u32,
}

impl Work {
    fn bytes(self) -> u32 {
        self.size * BYTES_FOR_A_SIZE
    }

    /// A multiple of 8 bytes. A look-up needs 256 for its table.
    fn extent(self) -> u32 {
        let bytes = if self.engine == Matrix { self.size * 252 } else { self.bytes() };
        bytes.max(256).next_multiple_of(8)
    }

    fn assembly(self) -> String {
        let (Self { engine, size, at }, bytes) = (self, self.bytes());
        match engine {
            Load => format!("load region=0 sram={at} bytes={bytes}"),
            Store => format!("store region=1 sram={at} bytes={bytes}"),
            Vector => format!("lookup from={at} to={at} table={at} count={bytes}"),
            Matrix => format!(
                "matmul a={at} b={at} c={at} m={size} n=63 k=255 a_stride=1 b_stride=1 c_stride=252"
            ),
        }
    }
}

/// An engine's cycles in a job: working, and stalled by DMA, by a bank and by an event.
#[derive(Clone, Copy)]
struct Cycles {
    busy: u64,
    dma_stall: u64,
    bank_stall: u64,
    sync_stall: u64,
}

impl Cycles {
    fn total(self) -> u64 {
        [self.dma_stall, self.bank_stall, self.sync_stall]
            .into_iter()
            .fold(self.busy, u64::saturating_add)
    }
}

struct Fixture<'t> {
    npu: core::cell::RefMut<'t, Npu>,
    source: Buffer<'t, u8>,
    target: Buffer<'t, u8>,
}

impl<'t> Fixture<'t> {
    fn new(t: &'t Context<'_>) -> Result<Self, Stop> {
        let bytes = (SIZES[2] * BYTES_FOR_A_SIZE) as usize;
        Ok(Self {
            npu: t.engine_as()?,
            source: t.buffer_of(&pattern(2, bytes))?,
            target: t.buffer(bytes)?,
        })
    }

    /// Runs one job, and checks what it moves. If `linked`, the second waits for the first's event.
    fn run(&mut self, works: &[Work], linked: bool) -> Result<[Cycles; 4], Stop> {
        let events = if linked { ["signal=1", "wait=1"] } else { [""; 2] };
        let lines =
            works.iter().zip(events).map(|(work, event)| format!("{} {event}\n", work.assembly()));
        self.target.poison();
        for work in works {
            match work.engine {
                Load => {
                    write_sram(&mut self.npu, work.at, &alloc::vec![POISON; work.bytes() as usize])
                }
                Store => write_sram(&mut self.npu, work.at, &self.source[..work.bytes() as usize]),
                Matrix | Vector => {}
            }
        }
        let regions = [self.source.lend_input(), self.target.lend_output()];
        self.npu.start(&assembled(&String::from_iter(lines))?, regions)?.wait()?;
        for work in works.iter().filter(|work| matches!(work.engine, Load | Store)) {
            let in_sram = read_sram(&mut self.npu, work.at, work.bytes() as usize);
            match work.engine {
                Load => check_transfer(evidence(Load), &self.source[..in_sram.len()], &in_sram),
                _ => check_transfer(evidence(Store), &in_sram, &self.target[..in_sram.len()])
                    .and_then(|()| Ok(self.target.check_output()?)),
            }?;
        }
        Ok(self.npu.registers.ENGINE.each_ref().map(|engine| Cycles {
            busy: engine.BUSY_CYCLES.get(),
            dma_stall: engine.DMA_STALL.get(),
            bank_stall: engine.BANK_STALL.get(),
            sync_stall: engine.SYNC_STALL.get(),
        }))
    }
}

register_test!(
    Test::new("npu.engines", engines)
        .about("Has each engine finish one instruction")
        .on(&[NPU])
        .needs(&["npu.dma_address"])
);

fn engines(t: &Context<'_>) -> Outcome {
    let mut fixture = Fixture::new(t)?;
    Engine::ALL.into_iter().try_for_each(|engine| {
        fixture.run(&[Work { engine, size: SIZES[0], at: 0 }], false).map(drop)
    })
}

register_test!(
    Test::new("npu.counters", counters)
        .about("Checks the counts of bytes and MACs, and that each engine's cycles add up")
        .on(&[NPU])
        .needs(&["npu.engines"])
);

fn counters(t: &Context<'_>) -> Outcome {
    let mut fixture = Fixture::new(t)?;
    let registers = fixture.npu.registers;
    for (engine, size) in
        Engine::ALL.into_iter().flat_map(|engine| SIZES.map(|size| (engine, size)))
    {
        let mut work = Work { engine, size, at: 0 };
        work.at = SEAM - work.extent();
        let rival = Work { engine: if engine == Matrix { Vector } else { Matrix }, size, at: SEAM };
        // Alone, then after a rival for its bank, and then after that one's event.
        for (works, linked) in
            [(&[work][..], false), (&[rival, work], false), (&[rival, work], true)]
        {
            let cycles = fixture.run(works, linked)?;
            let has = |engine| works.iter().any(|work| work.engine == engine);
            let count = |engine, each: u32| if has(engine) { u64::from(size * each) } else { 0 };
            let longest = cycles.map(Cycles::total).into_iter().max().unwrap_or(0);
            for (counter, read, expected) in [
                ("MACS", registers.MACS.get(), count(Matrix, MACS_FOR_A_SIZE)),
                ("LOADED_BYTES", registers.LOADED_BYTES.get(), count(Load, BYTES_FOR_A_SIZE)),
                ("STORED_BYTES", registers.STORED_BYTES.get(), count(Store, BYTES_FOR_A_SIZE)),
                ("SATURATIONS", registers.SATURATIONS.get(), 0),
            ] {
                ensure!(read == expected, cause::CounterWrong { counter, read, expected });
            }
            for (engine, cycles) in Engine::ALL.into_iter().zip(cycles) {
                let Cycles { busy, dma_stall, bank_stall, sync_stall } = cycles;
                let work = if has(engine) { cause::Work::Busy } else { cause::Work::Idle };
                ensure!(
                    if has(engine) { busy != 0 } else { cycles.total() == 0 },
                    cause::EngineCountersWrong {
                        engine: evidence(engine),
                        busy,
                        dma_stall,
                        bank_stall,
                        sync_stall,
                        work
                    }
                );
            }
            let read = registers.CYCLES.get();
            ensure!(
                read == longest,
                cause::CyclesNotLongest { counter: "CYCLES", read, expected: longest }
            );
        }
    }
    long_counts(&mut fixture.npu)
}

/// Two long jobs, which between them set the counters' higher bits that an operator reaches. They
/// also show whether the array is as large as the NPU reports.
fn long_counts(npu: &mut Npu) -> Outcome {
    const ROWS: u32 = 4096;
    let (registers, geometry) = (npu.registers, npu.geometry());
    let (c, m) = (geometry.sram_bytes() / 2, (geometry.sram_bytes() / 2048).min(256));
    for depth in [0x155, 0x2aa] {
        let product = format!(
            "matmul a=0 b=0 c={c} m={m} n=256 k={depth} a_stride=1 b_stride=1 c_stride=1024\n"
        );
        let counts = npu.start(&assembled(&product.repeat((ROWS / m) as usize))?, [])?.wait()?;
        let (macs, busy) = (depth << 20, registers.ENGINE[Matrix as usize].BUSY_CYCLES.get());
        ensure!(
            counts.macs == macs,
            cause::CounterWrong { counter: "MACS", read: counts.macs, expected: macs }
        );
        ensure!(
            counts.cycles == busy,
            cause::CyclesNotBusy { counter: "CYCLES", read: counts.cycles, expected: busy }
        );
        // Each instruction takes 16 cycles to fill and drain the array.
        let expected = macs / u64::from(geometry.peak_macs()) + 16 * u64::from(ROWS / m);
        ensure!(
            busy <= expected + expected / 2,
            cause::ArrayTooSlow { macs, cycles: busy, expected }
        );
    }
    Ok(())
}

register_test!(
    Test::new("npu.events", events)
        .about("Checks that each engine's event comes only when its instruction has finished")
        .on(&[NPU])
        .needs(&["npu.counters"])
);

fn events(t: &Context<'_>) -> Outcome {
    let mut fixture = Fixture::new(t)?;
    let upper_half = fixture.npu.geometry().sram_bytes() / 2;
    for (engine, size) in
        Engine::ALL.into_iter().flat_map(|engine| SIZES.map(|size| (engine, size)))
    {
        // Only the event holds these back: they need neither the bus nor the first one's bank.
        for follower in [Matrix, Vector].into_iter().filter(|&follower| follower != engine) {
            let works =
                [Work { engine, size, at: 0 }, Work { engine: follower, size: 1, at: upper_half }];
            let cycles = fixture.run(&works, true)?;
            let (finished, waited) = (cycles[engine as usize].total(), cycles[follower as usize]);
            let began = waited.dma_stall.saturating_add(waited.sync_stall);
            let engine = evidence(engine);
            let timing = cause::EventTiming { finished, follower: evidence(follower), began };
            ensure!(began >= finished, cause::EventEarly { engine, timing });
            ensure!(began == finished, cause::EventLate { engine, timing });
        }
    }
    Ok(())
}
