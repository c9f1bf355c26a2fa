//! One of the NPU's three cores. An access to a core that is not up hangs the chip, and so does a
//! read of its offsets 0x2000 to 0x2fff, which therefore are never mapped.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use firstlight_platform::Board;
use firstlight_rk3588_task::{COMMANDS, Kind};

use super::cru::Cru;
use super::job::Job;
use super::pmu::Pmu;
use super::scmi::Scmi;
use crate::cause::compute::NotTaken;
use crate::cause::rk3588::{
    ClockNotRaised, CoreDown, IommuStuck, TaskBusError, TaskTimeout, Transfer,
};
use crate::dma::GUARD;
use crate::hal::prelude::*;
use crate::memory::{cpu_address, map_registers};
use crate::time::{Instant, micros, stretched};

const FIRST_CORE: u64 = 0xfdab_0000;
const CORE_BYTES: u64 = 0x1_0000;
/// The longest job takes under 1 ms at 198 MHz.
const TIMEOUT: Duration = Duration::from_millis(500);
/// How long a job that is meant to stall is given.
const STALL_TIME: Duration = Duration::from_millis(10);
const IOMMU_TIMEOUT: Duration = Duration::from_millis(100);

/// What outlasts a driver, which the harness makes anew after an abort.
struct State {
    is_running: AtomicBool,
    /// The rate for its jobs, or 0 for the safe one.
    fast_mhz: AtomicU32,
}

static STATES: [State; 3] =
    [const { State { is_running: AtomicBool::new(false), fast_mhz: AtomicU32::new(0) } }; _];
/// A rate that is being tried. It ends with the test, even if that is aborted.
static TRIAL_MHZ: AtomicU32 = AtomicU32::new(0);
/// Whether this driver has raised the clock, which all cores share.
static HAS_RAISED_CLOCK: AtomicBool = AtomicBool::new(false);

register_bitfields![u32,
    Event [
        // A bit for each of the two banks of registers.
        DONE OFFSET(8) NUMBITS(2),
        READ_ERROR OFFSET(12) NUMBITS(1),
        WRITE_ERROR OFFSET(13) NUMBITS(1),
        ALL OFFSET(0) NUMBITS(17),
    ],
    Tasks [COUNT OFFSET(0) NUMBITS(12), BANKS_TAKE_TURNS OFFSET(12) NUMBITS(1), RESTART OFFSET(13) NUMBITS(2)],
    Pointer [BANKS_TAKE_TURNS OFFSET(1) NUMBITS(3), CORE OFFSET(28) NUMBITS(2)],
    IommuStatus [PAGING 0, STALLED 2],
    IommuCommand [COMMAND OFFSET(0) NUMBITS(3) [PagingOff = 1, Stall = 2, EndStall = 3]],
];

register_structs! {
    // The block that fetches commands, which the manual calls PC.
    Fetcher {
        (0x00 => version: ReadOnly<u32>),
        (0x04 => revision: ReadOnly<u32>),
        (0x08 => enable: WriteOnly<u32>),
        (0x0c => _before_address),
        (0x10 => commands: WriteOnly<u32>),
        (0x14 => last_pair_of_commands: WriteOnly<u32>),
        (0x18 => _before_events),
        (0x20 => enabled_events: WriteOnly<u32, Event::Register>),
        (0x24 => clear_events: WriteOnly<u32, Event::Register>),
        (0x28 => _masked_events),
        (0x2c => events: ReadOnly<u32, Event::Register>),
        (0x30 => tasks: WriteOnly<u32, Tasks::Register>),
        (0x34 => data_offset: WriteOnly<u32>),
        (0x38 => @END),
    },
    Iommu {
        (0x0 => _page_table),
        (0x4 => status: ReadOnly<u32, IommuStatus::Register>),
        (0x8 => command: WriteOnly<u32, IommuCommand::Register>),
        (0xc => @END),
    }
}

pub(crate) struct Core {
    pub number: usize,
    pub interrupt: Option<Interrupt>,
    node: Device<'static>,
    board: Board<'static>,
    pmu: &'static Pmu,
    cru: &'static Cru,
    fetcher: &'static Fetcher,
    /// Those of the blocks CNA and CORE.
    pointers: [&'static WriteOnly<u32, Pointer::Register>; 2],
    iommus: Vec<&'static Iommu>,
}

/// The numbers of a node's cores. The mainline tree has a node for each, and the vendor's has one for all.
pub(crate) fn numbers_in(node: &Device<'_>) -> Vec<usize> {
    let number = |reg: Range<u64>| (0..STATES.len()).find(|&it| reg.start == base(it));
    node.regs().flatten().filter_map(number).collect()
}

fn base(number: usize) -> u64 {
    FIRST_CORE + number as u64 * CORE_BYTES
}

impl Core {
    /// The core with this number, which is at this `place` among its node's. It touches no register.
    pub(super) fn new(device: &Powered<'_>, number: usize, place: usize) -> Result<Self> {
        let at = |offset| cpu_address(base(number)) + offset;
        let iommus: &[usize] = if number == 0 { &[0x9000, 0xa000] } else { &[0xa000] };
        // SAFETY: the node says that a core is there, and every core has these blocks.
        let (fetcher, pointers, iommus) = unsafe {
            let iommus = iommus.iter().map(|&offset| map_registers(at(offset)));
            let pointers = [map_registers(at(0x1004))?, map_registers(at(0x3004))?];
            (map_registers(at(0))?, pointers, iommus.collect::<Result<_>>()?)
        };
        let (node, board, interrupt) = (device.node.clone(), device.board, device.interrupt(place));
        let (pmu, cru) = (Pmu::of(board)?, Cru::of(board)?);
        Ok(Self { number, interrupt, node, board, pmu, cru, fetcher, pointers, iommus })
    }

    fn state(&self) -> &'static State {
        &STATES[self.number]
    }

    /// Asks the PMU and the CRU, which always answer.
    fn check_is_up(&self) -> Result<()> {
        ensure!(self.pmu.is_up(self.number) && self.cru.runs(self.number), CoreDown {});
        Ok(())
    }

    pub(crate) fn version(&self) -> Result<u32> {
        self.check_is_up()?;
        Ok(self.fetcher.version.get().wrapping_add(self.fetcher.revision.get() & 0xffff))
    }

    /// Makes the core's addresses physical. Returns whether an IOMMU was paging.
    pub(crate) fn switch_iommus_off(&self) -> Result<bool> {
        use IommuCommand::COMMAND;
        self.check_is_up()?;
        let paging =
            Vec::from_iter(self.iommus.iter().filter(|it| it.status.is_set(IommuStatus::PAGING)));
        for (command, then) in [
            (COMMAND::Stall, IommuStatus::STALLED::SET),
            (COMMAND::PagingOff, IommuStatus::PAGING::CLEAR),
            (COMMAND::EndStall, IommuStatus::STALLED::CLEAR),
        ] {
            for iommu in &paging {
                iommu.command.write(command);
                wait_for("MMU_STATUS", &iommu.status, then, IOMMU_TIMEOUT)
                    .map_err(|timeout| IommuStuck { wait: timeout.0 })?;
            }
        }
        Ok(!paging.is_empty())
    }

    /// Runs `check` at a faster rate, which the rail has to support, and gives it the hertz that TF-A
    /// reports. If it passes, the core's later jobs run at that rate.
    pub(crate) fn try_clock(&self, mhz: u32, check: impl FnOnce(u32) -> Result<()>) -> Result<()> {
        self.check_is_up()?;
        TRIAL_MHZ.store(mhz, Relaxed);
        let checked = self.raise_clock(mhz).and_then(check);
        self.stop().and(checked).inspect(|()| self.state().fast_mhz.store(mhz, Relaxed))
    }

    fn apply_clock(&self) -> Result<()> {
        match TRIAL_MHZ.load(Relaxed).max(self.state().fast_mhz.load(Relaxed)) {
            0 => self.lower_clock(),
            _ if self.cru.is_fast() => Ok(()),
            mhz => self.raise_clock(mhz).map(drop),
        }
    }

    fn raise_clock(&self, mhz: u32) -> Result<u32> {
        HAS_RAISED_CLOCK.store(true, Relaxed);
        let hz = Scmi::of(self.board)?.set_npu_clock(mhz)?;
        // TF-A reports the rate that was asked for, whether or not it has set it.
        ensure!(self.cru.is_fast(), ClockNotRaised { mhz });
        Ok(hz)
    }

    fn lower_clock(&self) -> Result<()> {
        if HAS_RAISED_CLOCK.load(Relaxed) {
            self.cru.choose_safe_clock()?;
            HAS_RAISED_CLOCK.store(false, Relaxed);
        }
        Ok(())
    }

    /// Returns to the safe clock, and ends any job by a reset.
    pub(super) fn stop(&self) -> Result<()> {
        TRIAL_MHZ.store(0, Relaxed);
        self.lower_clock()?;
        if !self.is_idle() {
            self.cru.reset_core(self.number)?;
            self.state().is_running.store(false, Relaxed);
        }
        Ok(())
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.state().is_running.load(Relaxed)
    }

    /// Lends `work` room for a job in the heap. That is in the image, which loaders put low in memory.
    pub(crate) fn in_heap<T>(&self, shape: Shape, work: impl FnOnce(&mut [u8]) -> T) -> T {
        let mut space = alloc::vec![0_u8; Job::footprint(shape) + GUARD];
        let start = space.as_ptr().align_offset(GUARD);
        let result = work(&mut space[start..]);
        if !self.is_idle() {
            // It could not be stopped, and may still write there.
            space.leak();
        }
        result
    }

    /// Runs a job, and with a `listener` sleeps until its interrupt. After one that does not end,
    /// or is meant to stall, it resets the core.
    pub(crate) fn run(&self, job: &mut Job<'_>, listener: Option<&Listener>) -> Result<()> {
        self.switch_iommus_off()?;
        self.apply_clock()?;
        let stalls = job.kind == Kind::Stall;
        let timeout = if stalls { STALL_TIME } else { TIMEOUT };
        job.lend(&self.node, |commands| {
            self.start(commands)?;
            let ended = self.wait(listener, timeout);
            self.state().is_running.fetch_or(stalls, Relaxed);
            if !self.is_idle() {
                self.stop()?;
            }
            ended
        })
    }

    /// In the order of Linux's driver.
    fn start(&self, commands: u32) -> Result<()> {
        let (fetcher, core) = (self.fetcher, Pointer::CORE.val(self.number.try_into()?));
        self.state().is_running.store(true, Relaxed);
        // In place of an address, 1 lets the CPU write the other blocks' registers.
        fetcher.commands.set(1);
        self.pointers
            .iter()
            .for_each(|pointer| pointer.write(Pointer::BANKS_TAKE_TURNS::SET + core));
        fetcher.commands.set(commands);
        fetcher.last_pair_of_commands.set((COMMANDS.div_ceil(2) - 1).try_into()?);
        fetcher.enabled_events.write(Event::DONE::SET);
        fetcher.clear_events.write(Event::ALL::SET);
        fetcher
            .tasks
            .write(Tasks::COUNT.val(1) + Tasks::BANKS_TAKE_TURNS::SET + Tasks::RESTART::SET);
        fetcher.data_offset.set(0);
        fetcher.enable.set(1);
        Ok(())
    }

    fn wait(&self, listener: Option<&Listener>, timeout: Duration) -> Result<()> {
        let (fetcher, deadline) = (self.fetcher, Instant::deadline(timeout));
        listener.inspect(|listener| listener.sleep_until(deadline));
        let is_done = crate::time::poll_until(deadline, || fetcher.events.read(Event::DONE) != 0);
        let events = fetcher.events.extract();
        if is_done {
            fetcher.enable.set(0);
            fetcher.clear_events.write(Event::ALL::SET);
            self.state().is_running.store(false, Relaxed);
        }
        ensure!(!events.is_set(Event::READ_ERROR), TaskBusError { transfer: Transfer::Read });
        ensure!(!events.is_set(Event::WRITE_ERROR), TaskBusError { transfer: Transfer::Write });
        ensure!(
            is_done,
            TaskTimeout { waited_us: micros(stretched(timeout)), status: events.get() }
        );
        let intid = self.interrupt.map_or(0, |it| it.id);
        ensure!(listener.is_none_or(Listener::has_arrived), NotTaken { job: 0, intid });
        Ok(())
    }
}
