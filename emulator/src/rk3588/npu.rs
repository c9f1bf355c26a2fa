//! One core of the NPU: the registers that the CPU uses, its IOMMU, and the course of a job.

use super::cache::Cache;
use super::convolution::{self, Failure, Flaws};
use super::task::{Commands, Task};
use super::{Loader, MICROSECOND, Result, Trouble, not_understood, unknown_access};
use crate::Host;
use crate::cast::{index, low_word};
use crate::faults::{Defect, Injected, struck};

const VERSION: u32 = 0x4649_5245;
const MACS_A_CYCLE: u64 = 1024;
const ALL_EVENTS: u32 = 0x1_ffff;
/// The end of a job has a bit for each of the two banks of registers, which take turns.
const DONE: u32 = 1 << 8;
const READ_ERROR: u32 = 1 << 12;
const WRITE_ERROR: u32 = 1 << 13;
/// A reserved bit of the raw status, which a driver has to ignore.
const RESERVED: u32 = 1 << 30;

/// What a job runs under.
#[derive(Clone, Copy)]
pub(super) struct Conditions<'a> {
    pub hz: u64,
    pub millivolts: u32,
    pub faults: &'a Injected,
}

impl Conditions<'_> {
    fn is_too_fast(self) -> bool {
        let mhz = match self.millivolts {
            ..750 => 700,
            750..800 => 800,
            800..850 => 900,
            _ => 1000,
        };
        let limits = struck!(self.faults, Defect::RkSlowSilicon { mhz } => mhz).chain([mhz]);
        limits.min().is_some_and(|mhz| self.hz > mhz * 1_000_000)
    }
}

struct Job {
    ends_at: u64,
    /// Addresses, and the bytes for them.
    writes: Vec<(u64, Vec<u8>)>,
    errors: u32,
}

#[derive(Default)]
pub(super) struct Core {
    number: u64,
    is_paging: [bool; 2],
    is_stalled: [bool; 2],
    /// How many of CNA and CORE have had their pointer set, as bits.
    pointers: u8,
    address: u32,
    amount: u32,
    tasks: u32,
    mask: u32,
    events: u32,
    bank: u32,
    job: Option<Job>,
    /// No job ends until it is reset.
    is_wedged: bool,
}

impl Core {
    pub(super) fn new(number: usize, loader: Loader) -> Self {
        let is_paging = [loader == Loader::IdleAndPaging; 2];
        Self { number: number as u64, is_paging, mask: ALL_EVENTS, ..Self::default() }
    }

    /// Whether this reaches the IOMMU is not known, so it does not.
    pub(super) fn reset(&mut self, faults: &Injected) {
        let Self { number, is_paging, .. } = *self;
        if !faults.has(Defect::RkResetIgnored { core: number }) {
            *self = Self { number, is_paging, mask: ALL_EVENTS, ..Self::default() };
        }
    }

    pub(super) fn end_of_job(&self) -> Option<u64> {
        self.job.as_ref().map(|job| job.ends_at)
    }

    pub(super) fn interrupts(&self, faults: &Injected) -> bool {
        let has = |defect| faults.listed().any(|it| it == defect);
        has(Defect::RkIrqStuck { core: self.number })
            || self.events & self.mask != 0 && !has(Defect::RkIrqLost { core: self.number })
    }

    pub(super) fn advance(&mut self, host: &mut impl Host, cache: &mut Cache) {
        let Some(job) = self.job.take_if(|job| job.ends_at <= host.now()) else { return };
        let mut writes = job.writes.iter();
        if writes.try_for_each(|(address, bytes)| cache.npu_writes(host, *address, bytes)).is_err()
        {
            self.events |= WRITE_ERROR;
        }
        self.events |= job.errors | DONE << self.bank;
        self.bank ^= 1;
    }

    pub(super) fn access(
        &mut self,
        host: &mut impl Host,
        cache: &Cache,
        conditions: Conditions<'_>,
        offset: u64,
        value: Option<u32>,
    ) -> Result<u32> {
        let (core, faults) = (self.number, conditions.faults);
        match (offset, value) {
            (0x00, None) => {
                return Ok(VERSION + 2 * u32::from(faults.has(Defect::RkWrongVersion { core })));
            }
            (0x04, None) => return Ok(0),
            (0x08, Some(0)) | (0x34, Some(0)) => {}
            (0x08, Some(1)) => self.start(host, cache, conditions)?,
            (0x10, Some(value)) => self.address = value,
            (0x14, Some(value @ ..0x1_0000)) => self.amount = value,
            (0x20, Some(value @ ..=ALL_EVENTS)) => self.mask = value,
            (0x24, Some(value @ ..=ALL_EVENTS)) => self.events &= !value,
            (0x28, None) => return Ok(self.events & self.mask),
            (0x2c, None) => return Ok(self.events | RESERVED),
            (0x30, Some(value @ 0x7001..0x8000)) => self.tasks = value & 0xfff,
            (0x1004 | 0x3004, Some(value)) if value == 0xe | low_word(core) << 28 => {
                self.pointers |= if offset == 0x1004 { 1 } else { 2 }
            }
            (0x2000..0x3000, _) => return Err(Trouble::Hang),
            (0x9000..0x9100, _) if core == 0 => {
                return self.iommu(1, offset - 0x9000, value, faults);
            }
            (0xa000..0xa100, _) => return self.iommu(0, offset - 0xa000, value, faults),
            _ => return unknown_access(),
        }
        Ok(0)
    }

    fn iommu(
        &mut self,
        unit: usize,
        offset: u64,
        value: Option<u32>,
        faults: &Injected,
    ) -> Result<u32> {
        let is_stuck = faults.listed().any(|it| it == Defect::RkIommuStuck { core: self.number });
        let (is_paging, is_stalled) = (&mut self.is_paging[unit], &mut self.is_stalled[unit]);
        *is_paging |= is_stuck;
        match (offset, value) {
            (0x4, None) => return Ok(u32::from(*is_paging) | u32::from(*is_stalled) << 2 | 0x18),
            (0x8, Some(1)) if *is_stalled || !*is_paging => *is_paging = false,
            // Only an IOMMU that is paging can be stalled.
            (0x8, Some(2)) => *is_stalled = *is_paging,
            (0x8, Some(3)) => *is_stalled = false,
            _ => return unknown_access(),
        }
        Ok(0)
    }

    fn start(
        &mut self,
        host: &mut impl Host,
        cache: &Cache,
        conditions: Conditions<'_>,
    ) -> Result<()> {
        if self.job.is_some()
            || self.pointers != 3
            || self.tasks == 0
            || !self.address.is_multiple_of(16)
        {
            return not_understood("a job is running, or the next is not set up");
        }
        let units = if self.number == 0 { 2 } else { 1 };
        // No page table is modelled, so the first fetch faults.
        self.is_wedged |= self.is_paging[..units].contains(&true)
            || self.is_stalled.contains(&true)
            || conditions.faults.has(Defect::RkJobHang { core: self.number });
        let mut job = Job { ends_at: host.now() + 10 * MICROSECOND, writes: Vec::new(), errors: 0 };
        let mut next = (self.address, self.amount);
        for place in 0..if self.is_wedged { 0 } else { self.tasks } {
            match self.run_task(host, cache, conditions, &mut next, place, &mut job) {
                Ok(()) => {}
                Err(Failure::BusError) => job.errors |= READ_ERROR,
                Err(Failure::Wedged) => self.is_wedged = true,
                Err(Failure::NotUnderstood(why)) => return not_understood(why),
            }
        }
        let errors = struck!(conditions.faults, Defect::RkDmaError { core, direction } if core == self.number => READ_ERROR << direction);
        job.errors = errors.fold(job.errors, |all, error| all | error);
        self.job = Some(job).filter(|_| !self.is_wedged);
        Ok(())
    }

    /// Adds the task at `next` to `job`, of whose tasks it has this `place`, and goes on to the one after it.
    fn run_task(
        &self,
        host: &mut impl Host,
        cache: &Cache,
        conditions: Conditions<'_>,
        next: &mut (u32, u32),
        place: u32,
        job: &mut Job,
    ) -> std::result::Result<(), Failure> {
        let mut read = |address, bytes| Ok(cache.npu_reads(host, address, bytes)?);
        let commands = Commands::parse(&read(next.0.into(), 16 * (next.1 as usize + 1))?)?;
        *next = commands.next;
        let (task, faults, own) = (Task::decode(commands)?, conditions.faults, self.number);
        let flaws = Flaws {
            dead_macs: struck!(faults, Defect::RkMacStuck { core, channel, kernel } if core == own => (index(channel), index(kernel))).collect(),
            lost_address_bits: struck!(faults, Defect::RkDmaAddress { core, bit } if core == own => 1_u64 << bit).fold(0, |all, bit| all | bit),
            overruns: faults.has(Defect::RkDmaOverrun { core: own }),
            garbles: conditions.is_too_fast() || (place != 0 && task.requantisation.is_none()),
        };
        job.writes.extend(convolution::run(&task, &flaws, &mut read)?);
        job.ends_at += task.macs().div_ceil(MACS_A_CYCLE) * 1_000_000_000 / conditions.hz;
        Ok(())
    }
}
