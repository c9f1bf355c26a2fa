//! The Rockchip RK3588's NPU, and the blocks that power, clock and measure it.
//!
//! The model is strict. What is reported to hang the chip hangs it, and an access or a value that
//! it does not understand is an error. `docs/rk3588.md` says what it is made from.

mod cache;
mod convolution;
mod cru;
mod i2c;
mod npu;
mod pmu;
mod scmi;
mod task;
mod tsadc;
mod watchdog;

use std::ops::Range;

use self::cache::Cache;
use self::cru::Cru;
use self::i2c::I2c;
use self::npu::{Conditions, Core};
use self::pmu::Pmu;
use self::scmi::Scmi;
use self::tsadc::Tsadc;
use self::watchdog::Watchdog;
use crate::faults::Injected;
use crate::{BadConfig, Config, Host, Maintenance};

/// The library's options begin with this to choose this chip. Those of a [`Config`] follow.
pub const PREFIX: &str = "rk3588 ";
/// With this word among the options, it is an error to touch the NPU, or its rail, domains or clocks.
pub const NPU_OFF_LIMITS: &str = "npu_off_limits";
/// The SPIs of the NPU's cores.
pub const SPIS: [u32; CORES] = [110, 111, 112];
/// Where the registers of the NPU's first core are. The others follow, 64 KiB apart.
pub const NPU: u64 = 0xfdab_0000;

const CORES: usize = 3;
const CORE_BYTES: u64 = 0x1_0000;
const MICROSECOND: u64 = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Mailbox,
    Pins,
    Cru,
    Pmu,
    Npu,
    I2c,
    Watchdog,
    Tsadc,
}

const BLOCKS: [(Block, &str, u64, u64); 8] = [
    (Block::Mailbox, "scmi", 0x10_f000, 0x1000),
    (Block::Pins, "ioc", 0xfd5f_0000, 0x1_0000),
    (Block::Cru, "cru", 0xfd7c_0000, 0x5_c000),
    (Block::Pmu, "pmu", 0xfd8d_8000, 0x1000),
    (Block::Npu, "npu", NPU, CORES as u64 * CORE_BYTES),
    (Block::I2c, "i2c1", 0xfea9_0000, 0x1000),
    (Block::Watchdog, "watchdog", 0xfeaf_0000, 0x1000),
    (Block::Tsadc, "tsadc", 0xfec0_0000, 0x1000),
];

/// Why an access has no result.
#[derive(Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The chip hangs.
    Hang,
    /// The model does not know what the chip would do.
    NotUnderstood(String),
}

type Result<T> = std::result::Result<T, Trouble>;

fn not_understood<T>(what: impl Into<String>) -> Result<T> {
    Err(Trouble::NotUnderstood(what.into()))
}

fn unknown_access<T>() -> Result<T> {
    not_understood("there is no such register, or it does not take that")
}

fn hang_unless(is_safe: bool) -> Result<()> {
    if is_safe { Ok(()) } else { Err(Trouble::Hang) }
}

/// Writes a register whose upper half enables the bits of its lower half. Only `known` may be enabled.
fn write_masked(register: &mut u32, value: u32, known: u32) -> Result<()> {
    let enabled = value >> 16;
    if enabled & !known != 0 {
        return not_understood("that changes bits of other blocks");
    }
    *register = *register & !enabled | value & enabled;
    Ok(())
}

fn is_set(register: u32, bit: usize) -> bool {
    register >> bit & 1 != 0
}

/// What ran before the firmware, and so how it finds the chip. The seed chooses one.
#[derive(Clone, Copy, PartialEq)]
enum Loader {
    /// The domains are off, the gates closed, the resets held and the pins unset.
    AllOff,
    /// Everything is on and clocked, and the thermometer and the watchdog are running.
    AllOn,
    /// The domains are off, but their memories are on, and the fast clock is still chosen.
    FastClockChosen,
    /// The domains are on, but idle and unclocked, and the IOMMUs are paging.
    IdleAndPaging,
}

/// The chip.
pub struct Rk3588 {
    config: Config,
    is_npu_off_limits: bool,
    cache: Cache,
    cru: Cru,
    pmu: Pmu,
    i2c: I2c,
    scmi: Scmi,
    tsadc: Tsadc,
    watchdog: Watchdog,
    cores: [Core; CORES],
    faults: Injected,
}

impl Rk3588 {
    /// `options` are those after the [`PREFIX`].
    pub fn new(options: &str) -> std::result::Result<Self, BadConfig> {
        let config = options.replace(NPU_OFF_LIMITS, "").parse()?;
        Ok(Self::at_boot(config, options.contains(NPU_OFF_LIMITS), 0))
    }

    fn at_boot(config: Config, is_npu_off_limits: bool, now: u64) -> Self {
        let loaders =
            [Loader::AllOff, Loader::AllOn, Loader::FastClockChosen, Loader::IdleAndPaging];
        let (loader, faults) = (loaders[crate::cast::index(config.seed % 4)], config.injected());
        Self {
            is_npu_off_limits,
            cache: Cache::new(config.coherent),
            cru: Cru::new(loader, &faults),
            pmu: Pmu::new(loader, &faults, config.random("domains")),
            i2c: I2c::new(loader, &faults),
            scmi: Scmi::new(loader),
            tsadc: Tsadc::new(loader, &faults, config.random("sensors")),
            watchdog: Watchdog::new(loader, now),
            cores: std::array::from_fn(|number| Core::new(number, loader)),
            faults,
            config,
        }
    }

    /// The name and the addresses of each block.
    pub fn windows() -> impl Iterator<Item = (&'static str, Range<u64>)> {
        BLOCKS.into_iter().map(|(_, name, base, bytes)| (name, base..base + bytes))
    }

    /// The board is reset, and its loader runs again.
    pub fn reset(&mut self, host: &mut impl Host) {
        *self = Self::at_boot(self.config.clone(), self.is_npu_off_limits, host.now());
        self.advance(host);
    }

    /// Whether the watchdog has run out.
    pub fn wants_reset(&self) -> bool {
        self.watchdog.has_bitten
    }

    /// Whether it has to be told of cache maintenance.
    pub fn models_the_cache(&self) -> bool {
        self.cache.has_started
    }

    /// A core has maintained the cache line at `address`.
    pub fn maintain(&mut self, host: &mut impl Host, step: Maintenance, address: u64) {
        self.cache.maintain(host, step, address);
    }

    /// Does what has come due.
    pub fn advance(&mut self, host: &mut impl Host) {
        self.pmu.advance(host.now(), &self.cru, self.i2c.millivolts() != 0);
        self.watchdog.advance(host.now());
        for (core, spi) in self.cores.iter_mut().zip(SPIS) {
            core.advance(host, &mut self.cache);
            host.set_irq(spi, core.interrupts(&self.faults));
        }
        let ends = self.cores.iter().map(Core::end_of_job).chain([self.watchdog.expiry()]);
        host.set_deadline(ends.flatten().min());
    }

    /// Writes `value` if there is one, and otherwise reads.
    pub fn access(
        &mut self,
        host: &mut impl Host,
        address: u64,
        bytes: usize,
        value: Option<u32>,
    ) -> Result<u32> {
        self.advance(host);
        let result = self.route(host, address, bytes, value);
        self.advance(host);
        result.map_err(|trouble| match (trouble, value) {
            (Trouble::Hang, _) => Trouble::Hang,
            (Trouble::NotUnderstood(why), None) => {
                Trouble::NotUnderstood(format!("a read of {address:#x}: {why}"))
            }
            (Trouble::NotUnderstood(why), Some(value)) => {
                Trouble::NotUnderstood(format!("a write of {value:#x} to {address:#x}: {why}"))
            }
        })
    }

    /// An SMC. Returns false if TF-A has no such function.
    pub fn smc(&mut self, function: u32) -> Result<bool> {
        if function == scmi::FUNCTION {
            let is_grf_up = self.pmu.is_top_up() && self.cru.clocks_the_grf();
            self.scmi.answer(&mut self.cru, is_grf_up)?;
        }
        Ok(function == scmi::FUNCTION)
    }

    fn route(
        &mut self,
        host: &mut impl Host,
        address: u64,
        bytes: usize,
        value: Option<u32>,
    ) -> Result<u32> {
        let holds = |it: &&(Block, &str, u64, u64)| (it.2..it.2 + it.3).contains(&address);
        let Some(&(block, _, base, _)) = BLOCKS.iter().find(holds) else { return unknown_access() };
        let (offset, now) = (address - base, host.now());
        if bytes != 4 || offset % 4 != 0 {
            return not_understood("registers take only aligned words of 32 bits");
        }
        let is_for_npu = match block {
            Block::Cru => Cru::is_for_npu(offset),
            _ => !matches!(block, Block::Watchdog | Block::Tsadc),
        };
        if is_for_npu && self.is_npu_off_limits {
            return not_understood("the NPU and its supplies are off limits");
        }
        match block {
            Block::Mailbox => self.scmi.access(offset, value),
            Block::Pins => self.i2c.access_pins(offset, value),
            Block::Cru => self.access_cru(offset, value),
            Block::Pmu => self.pmu.access(offset, value, now, &self.cru),
            Block::Npu => self.access_npu(host, offset, value),
            Block::I2c => self.i2c.access(offset, value, now, &self.cru),
            Block::Watchdog => self.watchdog.access(offset, value, now),
            Block::Tsadc => self.tsadc.access(offset, value, now, &self.cru),
        }
    }

    fn access_cru(&mut self, offset: u64, value: Option<u32>) -> Result<u32> {
        let were_held: [_; CORES] = std::array::from_fn(|core| self.cru.holds_both_resets(core));
        let read = self.cru.access(offset, value)?;
        for (number, core) in self.cores.iter_mut().enumerate() {
            if self.cru.holds_both_resets(number) && !were_held[number] {
                hang_unless(!self.cru.is_fast())?;
                core.reset(&self.faults);
            }
        }
        Ok(read)
    }

    fn access_npu(&mut self, host: &mut impl Host, offset: u64, value: Option<u32>) -> Result<u32> {
        let number = crate::cast::index(offset / CORE_BYTES);
        hang_unless(self.pmu.is_up(number) && self.cru.runs(number))?;
        self.cache.start();
        let conditions = Conditions {
            hz: self.cru.npu_hz(self.scmi.fast_mhz),
            millivolts: self.i2c.millivolts(),
            faults: &self.faults,
        };
        self.cores[number].access(host, &self.cache, conditions, offset % CORE_BYTES, value)
    }
}
