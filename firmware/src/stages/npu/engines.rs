//! The NPU's engines, whatever they compute: that they finish, count, and keep in step.

use alloc::format;
use alloc::string::String;

use firstlight_hsi::instruction::Engine::{self, Load, Matrix, Store, Vector};
use tock_registers::interfaces::Readable;

use super::dma::{check_transfer, pattern, read_sram, write_sram};
use super::{BANK, assembled};
use crate::Stop;
use crate::dma::{Buffer, POISON};
use crate::drivers::npu::{NPU, Npu};

use crate::prelude::*;

/// The sizes of work, chosen so that the counters' low bits take both values.
const SIZES: [u32; 3] = [3, 86, 249];
const BYTES_FOR_A_SIZE: u32 = 61;
const MACS_FOR_A_SIZE: u32 = 63 * 255;

/// One instruction for an engine, which keeps to half a bank of SRAM from `at`.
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
type Cycles = [u64; 4];

fn total(cycles: Cycles) -> u64 {
    cycles.into_iter().fold(0, u64::saturating_add)
}

struct Rig<'t> {
    npu: core::cell::RefMut<'t, Npu>,
    source: Buffer<'t, u8>,
    target: Buffer<'t, u8>,
}

impl<'t> Rig<'t> {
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
                Load => check_transfer(Load, &self.source[..in_sram.len()], &in_sram),
                _ => check_transfer(Store, &in_sram, &self.target[..in_sram.len()])
                    .and_then(|()| Ok(self.target.check_output()?)),
            }?;
        }
        Ok(self.npu.registers.ENGINE.each_ref().map(|engine| {
            [&engine.BUSY_CYCLES, &engine.DMA_STALL, &engine.BANK_STALL, &engine.SYNC_STALL]
                .map(Readable::get)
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
    let mut rig = Rig::new(t)?;
    Engine::ALL
        .into_iter()
        .try_for_each(|engine| rig.run(&[Work { engine, size: SIZES[0], at: 0 }], false).map(drop))
}

register_test!(
    Test::new("npu.counters", counters)
        .about("Checks the counts of bytes and MACs, and that each engine's cycles add up")
        .on(&[NPU])
        .needs(&["npu.engines"])
);

fn counters(t: &Context<'_>) -> Outcome {
    let mut rig = Rig::new(t)?;
    let registers = rig.npu.registers;
    for (engine, size) in
        Engine::ALL.into_iter().flat_map(|engine| SIZES.map(|size| (engine, size)))
    {
        let work = Work { engine, size, at: 0 };
        let rival =
            Work { engine: if engine == Matrix { Vector } else { Matrix }, size, at: BANK / 2 };
        // Alone, then after a rival for its bank, and then after that one's event.
        for (works, linked) in
            [(&[work][..], false), (&[rival, work], false), (&[rival, work], true)]
        {
            let cycles = rig.run(works, linked)?;
            let has = |engine| works.iter().any(|work| work.engine == engine);
            let count = |engine, each: u32| if has(engine) { u64::from(size * each) } else { 0 };
            let longest = cycles.map(total).into_iter().max().unwrap_or(0);
            for (name, found, expected) in [
                ("MACS", registers.MACS.get(), count(Matrix, MACS_FOR_A_SIZE)),
                ("LOADED_BYTES", registers.LOADED_BYTES.get(), count(Load, BYTES_FOR_A_SIZE)),
                ("STORED_BYTES", registers.STORED_BYTES.get(), count(Store, BYTES_FOR_A_SIZE)),
                ("SATURATIONS", registers.SATURATIONS.get(), 0),
            ] {
                ensure!(found == expected, "the counter {name} reads {found}, expected {expected}");
            }
            for (engine, cycles) in Engine::ALL.into_iter().zip(cycles) {
                ensure!(
                    if has(engine) { cycles[0] != 0 } else { total(cycles) == 0 },
                    "a counter of the {engine:?} engine is wrong: they read {cycles:?}, and it {}",
                    if has(engine) { "has worked" } else { "had no work" }
                );
            }
            let found = registers.CYCLES.get();
            ensure!(
                found == longest,
                "the counter CYCLES reads {found}, or an engine's is wrong: the last to finish counted {longest}"
            );
        }
    }
    // Between them, these two set the higher bits that an operator reaches.
    for depth in [0x155, 0x2aa] {
        let product = format!(
            "matmul a=0 b=0 c={BANK} m=256 n=256 k={depth} a_stride=1 b_stride=1 c_stride=1024\n"
        );
        let counts = rig.npu.start(&assembled(&product.repeat(16))?, [])?.wait()?;
        let (macs, busy) = (depth << 20, registers.ENGINE[Matrix as usize].BUSY_CYCLES.get());
        ensure!(counts.macs == macs, "the counter MACS reads {}, expected {macs}", counts.macs);
        ensure!(
            counts.cycles == busy,
            "the counter CYCLES reads {}, and the Matrix engine's BUSY_CYCLES {busy}",
            counts.cycles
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
    let mut rig = Rig::new(t)?;
    for (engine, size) in
        Engine::ALL.into_iter().flat_map(|engine| SIZES.map(|size| (engine, size)))
    {
        // Only the event holds these back: they need neither the bus nor the first one's bank.
        for follower in [Matrix, Vector].into_iter().filter(|&follower| follower != engine) {
            let works =
                [Work { engine, size, at: 0 }, Work { engine: follower, size: 1, at: BANK }];
            let cycles = rig.run(&works, true)?;
            let (finished, [_, for_dma, _, for_event]) =
                (total(cycles[engine as usize]), cycles[follower as usize]);
            let began = for_dma.saturating_add(for_event);
            ensure!(
                began == finished,
                "the {engine:?} engine's event fires {}, or a counter is wrong: it finished in cycle {finished}, and the {follower:?} engine began in cycle {began}",
                if began < finished { "early" } else { "late" }
            );
        }
    }
    Ok(())
}
