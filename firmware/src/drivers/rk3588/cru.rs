//! The clock and reset unit. A gate bit of 1 stops a clock, and a reset bit of 1 holds a reset.

use firstlight_platform::Board;

use super::{bits, block, write_checked, write_masked};
use crate::cause::clock::{GateStuckClosed, PllNoLock, PllNoSetting};
use crate::cause::rk3588::{ClockNotChosen, CoreResetStuck};
use crate::hal::prelude::*;
use crate::time::sleep;

pub(crate) const COMPATIBLE: &str = "rockchip,rk3588-cru";

const CRYSTAL_HZ: u64 = 24_000_000;
/// The fastest clock that any rail supports, and at which the NPU may be switched or reset.
const SAFE_HZ: u64 = 200_000_000;
const RESET_TIME: Duration = Duration::from_micros(10);

register_bitfields![u32,
    PllMultiplier [M OFFSET(0) NUMBITS(10)],
    PllDividers [P OFFSET(0) NUMBITS(6), S OFFSET(6) NUMBITS(3)],
    PllFraction [K OFFSET(0) NUMBITS(16)],
    PllStatus [LOCKED 15],
    SensorClock [FROM_CRYSTAL OFFSET(8) NUMBITS(1), DIVIDER_LESS_ONE OFFSET(0) NUMBITS(8)],
    NpuDivider [
        SOURCE OFFSET(7) NUMBITS(3) [Gpll = 0],
        DIVIDER_LESS_ONE OFFSET(2) NUMBITS(5) [],
    ],
    NpuSource [RING_OSCILLATOR 0],
];

register_structs! {
    pub(crate) Cru {
        (0x000 => _other_plls),
        (0x1c0 => gpll_multiplier: ReadOnly<u32, PllMultiplier::Register>),
        (0x1c4 => gpll_dividers: ReadOnly<u32, PllDividers::Register>),
        (0x1c8 => gpll_fraction: ReadOnly<u32, PllFraction::Register>),
        (0x1cc => _gpll_others),
        (0x1d8 => gpll_status: ReadOnly<u32, PllStatus::Register>),
        (0x1dc => _before_sensor_clock),
        (0x3a4 => sensor_clock: ReadWrite<u32, SensorClock::Register>),
        (0x3a8 => _before_npu_clock),
        (0x424 => npu_divider: ReadWrite<u32, NpuDivider::Register>),
        (0x428 => npu_source: ReadWrite<u32, NpuSource::Register>),
        (0x42c => _before_gates),
        (0x800 => gates: [ReadWrite<u32>; 31]),
        (0x87c => _before_resets),
        (0xa00 => resets: [ReadWrite<u32>; 31]),
        (0xa7c => @END),
    }
}

/// Some bits of a gate register. A block's resets have the same place among the reset registers.
#[derive(Clone, Copy)]
struct Lines {
    register: usize,
    mask: u32,
}

const SENSOR: Lines = Lines { register: 12, mask: 0b11 };
/// The AHB, compute and APB roots, and the GRF's clock; and the root for the NPU's own Cortex-M0.
const ROOTS: [Lines; 2] =
    [Lines { register: 29, mask: 1 << 13 | 1 << 4 | 0b11 }, Lines { register: 30, mask: 1 << 1 }];
/// Each core's AXI and AHB side.
const CORES: [Lines; 3] = [
    Lines { register: 30, mask: 0b101 << 6 },
    Lines { register: 27, mask: 0b101 },
    Lines { register: 28, mask: 0b101 },
];

impl Cru {
    pub(crate) fn of(board: Board<'static>) -> Result<&'static Self> {
        // SAFETY: such a node has this layout.
        unsafe { block(board, COMPATIBLE) }
    }

    fn open(&self, clock: &str, Lines { register, mask }: Lines) -> Result<()> {
        let opened = write_checked("CLKGATE_CON", &self.gates[register], bits(mask, false));
        opened.map_err(|_| GateStuckClosed { clock }.into())
    }

    /// Gives the thermometer the 2 MHz that it needs, and lets it run.
    pub(super) fn start_sensor(&self) -> Result<()> {
        let two_mhz = SensorClock::FROM_CRYSTAL::SET + SensorClock::DIVIDER_LESS_ONE.val(11);
        write_masked(&self.sensor_clock, two_mhz);
        self.open("tsadc", SENSOR)?;
        write_masked(&self.resets[SENSOR.register], bits(SENSOR.mask, false));
        Ok(())
    }

    /// Opens both gates of one of the buses from 1 to 8.
    pub(super) fn start_i2c(&self, bus: usize) -> Result<()> {
        self.open("pclk_i2c", Lines { register: 10, mask: 1 << (7 + bus) })?;
        self.open("clk_i2c", Lines { register: 11, mask: 1 << (bus - 1) })
    }

    fn gpll_hz(&self) -> Result<u64> {
        wait_for("GPLL_CON6", &self.gpll_status, PllStatus::LOCKED::SET, Duration::from_millis(1))
            .map_err(|timeout| PllNoLock { clock: "gpll", wait: timeout.0 })?;
        // In 65,536ths. The fraction is signed.
        let fraction = u16::try_from(self.gpll_fraction.read(PllFraction::K))?.cast_signed();
        let multiplier = u64::from(self.gpll_multiplier.read(PllMultiplier::M)) << 16;
        let dividers = self.gpll_dividers.extract();
        let divisor =
            u64::from(dividers.read(PllDividers::P)) << (16 + dividers.read(PllDividers::S));
        let product = CRYSTAL_HZ * multiplier.saturating_add_signed(fraction.into());
        Ok(product.checked_div(divisor).unwrap_or(0))
    }

    /// Runs the NPU from GPLL at no more than 200 MHz, and returns that rate. It is safe while the NPU is
    /// off, which asking TF-A is not.
    pub(crate) fn choose_safe_clock(&self) -> Result<u64> {
        let gpll = self.gpll_hz()?;
        let Ok(divider @ 1..=32) = u32::try_from(gpll.div_ceil(SAFE_HZ)) else {
            return Err(PllNoSetting { hz: SAFE_HZ, clock: "gpll" }.into());
        };
        // The divider comes first, so that the NPU is never too fast.
        let divided = NpuDivider::DIVIDER_LESS_ONE.val(divider - 1);
        write_checked("CLKSEL_CON73", &self.npu_divider, divided)
            .and_then(|()| {
                write_checked("CLKSEL_CON73", &self.npu_divider, NpuDivider::SOURCE::Gpll)
            })
            .and_then(|()| {
                write_checked("CLKSEL_CON74", &self.npu_source, NpuSource::RING_OSCILLATOR::CLEAR)
            })
            .map_err(|wait| ClockNotChosen { wait })?;
        Ok(gpll / u64::from(divider))
    }

    /// Whether the NPU runs from its ring oscillator, which gives the faster rates.
    pub(super) fn is_fast(&self) -> bool {
        self.npu_source.is_set(NpuSource::RING_OSCILLATOR)
    }

    /// Opens the gates of the clocks that all cores share. They have to run while a domain is switched.
    pub(crate) fn open_roots(&self) -> Result<()> {
        ROOTS.into_iter().try_for_each(|lines| self.open("npu_root", lines))
    }

    pub(crate) fn open_core(&self, core: usize) -> Result<()> {
        self.open(["npu0", "npu1", "npu2"][core], CORES[core])
    }

    /// Holds both resets of a core, and releases them together.
    pub(crate) fn reset_core(&self, core: usize) -> Result<()> {
        if self.is_fast() {
            self.choose_safe_clock()?;
        }
        let Lines { register, mask } = CORES[core];
        for is_held in [true, false] {
            write_checked("SOFTRST_CON", &self.resets[register], bits(mask, is_held))
                .map_err(|wait| CoreResetStuck { wait })?;
            sleep(RESET_TIME);
        }
        Ok(())
    }

    /// Whether a core has its clocks, and is out of reset.
    pub(super) fn runs(&self, core: usize) -> bool {
        let own = CORES[core];
        ROOTS.iter().chain([&own]).all(|it| self.gates[it.register].get() & it.mask == 0)
            && self.resets[own.register].get() & own.mask == 0
    }
}
