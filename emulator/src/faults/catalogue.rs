//! Every kind of fault.

use firstlight_hsi::Geometry;

use super::Values::{self, Between, Named, OneOf, Tenths};
use super::define::catalogue;
use super::{Kind, Parameter};
use crate::map::{self, BLOCK_NAMES, CLOCK_NAMES, DDR_BYTES, RAIL_NAMES};

/// `ddr.row_hammer` has a weak cell in each stretch of this many bytes.
pub const HAMMER_PERIOD: u64 = 4 << 20;

const RK_CORE: Values = Between(0, 2);
const RK_SENSOR: Values = Named(&["top", "big0", "big1", "little", "centre", "gpu", "npu"]);
const LEVEL: Values = Between(0, 1);
const PERCENT: Values = Tenths(1, 500);
// A rail may be 5 % off, and a healthy chip's rails are up to 1 % off to begin with.
const RAIL_TOO_LOW: [Values; 2] = [Tenths(60, 80), Tenths(81, 500)];
const RAIL_TOO_HIGH: [Values; 2] = [Tenths(62, 80), Tenths(81, 500)];
/// A clock may be 0.5 % off.
const CLOCK_OFF: [Values; 3] = [Tenths(6, 10), Tenths(11, 50), Tenths(51, 500)];
/// The generic timer runs at 1000 MHz. The first band has the rates of other chips' timers.
const TIMER_MHZ: [Values; 5] = [
    Between(19, 100),
    Between(101, 949),
    Between(950, 994),
    Between(1006, 1050),
    Between(1051, 16_000),
];
const RAIL: Values = Named(&RAIL_NAMES);
/// A domain and a clock output have the name of their block.
const BLOCK: Values = Named(&CLOCK_NAMES);
const LANE: Values = Between(0, 7);
const DATA_LINE: Values = Between(0, 63);
const ADDRESS_LINE: Values = Between(3, DDR_BYTES.ilog2() as u64 - 1);
const BIT: Values = Between(0, 7);
const IN_DDR: Values = Between(0, DDR_BYTES - 1);
const IN_ICCM: Values = Between(0, Geometry::DEFAULT.iccm_bytes() as u64 - 1);
const IN_SRAM: Values = Between(0, Geometry::DEFAULT.sram_bytes() as u64 - 1);
const IN_TILE: Values = Between(0, Geometry::DEFAULT.tile() as u64 - 1);
/// In the order of the HSI's engines.
const ENGINE: Values = Named(&["load", "matrix", "vector", "store"]);
const DIRECTION: Values = Named(&["load", "store"]);
/// The high bits that are 1 in some device address of the DRAM.
const DMA_BIT: Values =
    OneOf(&[10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 31, 37]);
/// The values of `one_in`. The fault strikes at random, on one in this many of its occasions.
const RATE: Values = Between(1, 1_000_000_000);
const ALWAYS: [Values; 1] = [OneOf(&[1])];
/// For a fault that only some data or history provokes.
const SOMETIMES: [Values; 1] = [Between(1, 8)];
/// For a fault that any access may have.
const RARELY: [Values; 2] = [Between(2, 100), Between(101, 1000)];
/// How far the other byte of a fault of two cells is, if that is in another burst.
const FAR: Values = Between(64, 0x1_0000);
const NPU_MEMORY: Values = Named(&["sram", "iccm"]);
const SRAM_ADDRESS_LINE: Values = Between(3, Geometry::DEFAULT.sram_bytes().ilog2() as u64 - 1);
const REGISTER: Values = Named(&["SCRATCH", "PROGRAM_START", "PROGRAM_LENGTH"]);
const ANY_BLOCK: Values = Named(&BLOCK_NAMES);

catalogue! {
    /// The rail never comes up.
    "power.rail_dead" RailDead { rail: RAIL => 3 }
    /// The rail reports that it is good, but is low by this many percent.
    "power.rail_low" RailLow { rail: RAIL => 3, per_mille as "percent": PERCENT => 120 drawn RAIL_TOO_LOW }
    /// The rail is high by this many percent.
    "power.rail_high" RailHigh { rail: RAIL => 3, per_mille as "percent": PERCENT => 120 drawn RAIL_TOO_HIGH }
    /// The rail takes this many milliseconds to ramp.
    "power.rail_slow" RailSlow { rail: RAIL => 3, ms: Between(1, 1000) => 20 drawn [Between(6, 10), Between(11, 1000)] }
    /// The rail is low by this many percent while the NPU multiplies.
    "power.rail_sags" RailSags { rail: RAIL => 3, per_mille as "percent": PERCENT => 120 drawn RAIL_TOO_LOW }
    /// The board's supply has dipped.
    "power.brownout" Brownout {}
    /// The chip is at this temperature.
    "power.hot" Hot { celsius: Between(0, 200) => 120 drawn [Between(105, 110), Between(111, 200)] }
    /// The chip has lost its cooling, and gets hotter by this many degrees each second.
    "power.heats_up" HeatsUp { degrees: Between(1, 1000) => 40 drawn [Between(35, 100)] }
    /// The domain's power switch does not close.
    "power.switch_dead" SwitchDead { domain: BLOCK => 1 }
    /// The domain's isolation is never released.
    "power.isolation_stuck" IsolationStuck { domain: BLOCK => 1 }
    /// The domain's reset is never released.
    "power.reset_stuck" ResetStuck { domain: BLOCK => 1 }

    /// The reference oscillator does not run.
    "clock.no_reference" NoReference {}
    /// The reference oscillator is slow by this many percent.
    "clock.reference_slow" ReferenceSlow { per_mille as "percent": PERCENT => 40 drawn CLOCK_OFF }
    /// The reference oscillator is fast by this many percent.
    "clock.reference_fast" ReferenceFast { per_mille as "percent": PERCENT => 40 drawn CLOCK_OFF }
    /// The PLL never locks.
    "clock.pll_no_lock" PllNoLock { pll: BLOCK => 1 }
    /// The PLL locks, but is slow by this many percent.
    "clock.pll_slow" PllSlow { pll: BLOCK => 1, per_mille as "percent": PERCENT => 100 drawn CLOCK_OFF }
    /// The PLL locks, but is fast by this many percent.
    "clock.pll_fast" PllFast { pll: BLOCK => 1, per_mille as "percent": PERCENT => 100 drawn CLOCK_OFF }
    /// The PLL loses its lock after this many milliseconds, and its clock stops.
    "clock.pll_unlocks" PllUnlocks { pll: BLOCK => 1, ms: Between(1, 10_000) => 20 drawn [Between(1, 200), Between(201, 2000)] }
    /// The output's gate does not move.
    "clock.gate_stuck" GateStuck { output: BLOCK => 1, state: Named(&["closed", "open"]) => 0 }
    /// The device tree says that the generic timer runs at `mhz`, or at `ghz` if `mhz` is 0.
    "clock.timer_misstated" TimerMisstated { ghz: Between(0, 16) => 11 drawn [OneOf(&[0])], mhz: Between(0, 16_000) => 0 drawn TIMER_MHZ }
    /// The watchdog does not count, so it would never end a hang.
    "watchdog.stopped" WatchdogStopped {}
    /// The watchdog ignores feeds, so it would reset a board that works.
    "watchdog.deaf" WatchdogDeaf {}

    /// The data line DQ`bit` is stuck.
    "ddr.data_stuck" DataStuck { bit: DATA_LINE => 13, value: LEVEL => 0 }
    /// Two data lines are shorted. Where they differ, `wins` is the level of both.
    "ddr.data_short" DataShort { bit: DATA_LINE => 3, other: DATA_LINE => 40, wins: LEVEL => 0 }
    /// The address line for this bit of the byte offset is stuck.
    "ddr.addr_stuck" AddressStuck { bit: ADDRESS_LINE => 17, value: LEVEL => 0 }
    /// Two address lines are shorted. Where they differ, `wins` is the level of both.
    "ddr.addr_short" AddressShort { bit: ADDRESS_LINE => 17, other: ADDRESS_LINE => 21, wins: LEVEL => 0 }
    /// The byte lane reads wrong at every delay.
    "ddr.no_window" NoWindow { lane: LANE => 2 }
    /// The byte lane's window has only this many taps.
    "ddr.marginal" Marginal { lane: LANE => 2, taps: Between(1, 9) => 3 }
    /// The byte lane has no window after one initialisation in `every`.
    "ddr.training_flaky" TrainingFlaky { lane: LANE => 2, every: Between(2, 1000) => 5 drawn [Between(2, 16)] }
    /// The board needs this termination, in ohms.
    "ddr.mismatch" Mismatch { ohms: OneOf(&[60, 80, 120, 240]) => 120 drawn [OneOf(&[120, 240])] }
    /// The DRAM initialises only after a reset delay of this many microseconds.
    "ddr.slow_reset" SlowReset { us: Between(1, 20_000) => 200 drawn [Between(1, 200), Between(201, 2000), Between(2001, 20_000)] }
    /// The byte lane's mask is dead, so a write to any other byte of the word overwrites it.
    "ddr.mask_dead" MaskDead { lane: LANE => 2 }
    /// The upper half of the DRAM is not fitted. It reads as all ones, or repeats the lower half.
    "ddr.half_missing" HalfMissing { reads: Named(&["ones", "repeat"]) => 0 }
    /// One bit of the byte at this offset is stuck.
    "ddr.cell_stuck" CellStuck { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1 }
    /// One bit of the byte at this offset cannot change to the level `to`.
    "ddr.cell_transition" CellTransition { offset: IN_DDR => 0x1234, bit: BIT => 5, to: LEVEL => 0 }
    /// One bit of the byte at this offset flips when the same bit rises, `distance` bytes further on.
    "ddr.cell_coupling" CellCoupling { offset: IN_DDR => 0x1234, bit: BIT => 5, distance: Between(8, 0x1_0000) => 0x800 drawn [Between(8, 64), Between(65, 0x1_0000)] }
    /// One bit of the byte at this offset decays to `value`, this many milliseconds after a write.
    "ddr.cell_retention" CellRetention { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 0, ms: Between(1, 10_000) => 50 drawn [Between(1, 64), Between(65, 949), Between(950, 1000)] }
    /// One bit of the byte at this offset reads wrong once in `every` reads.
    "ddr.cell_flaky" CellFlaky { offset: IN_DDR => 0x1234, bit: BIT => 5, every: Between(2, 1_000_000) => 3 drawn [Between(2, 8)] }
    /// A read that finds this bit at `value` flips it, and returns the flipped bit.
    "ddr.cell_read_destructive" ReadDestructive { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1, one_in: RATE => 1 drawn ALWAYS }
    /// A read that finds this bit at `value` returns it, and leaves it flipped.
    "ddr.cell_deceptive_read" DeceptiveRead { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1, one_in: RATE => 1 drawn ALWAYS }
    /// Writing `value` to this bit flips it, if it holds `value` already.
    "ddr.cell_write_disturb" WriteDisturb { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1, one_in: RATE => 1 drawn ALWAYS }
    /// This bit is forced to `value` while the same bit, `distance` bytes further on, holds `when`.
    "ddr.cell_state_coupling" StateCoupling { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1, distance: Between(8, 0x1_0000) => 16 drawn [Between(8, 64), Between(65, 0x2000)], when: LEVEL => 1, one_in: RATE => 1 drawn ALWAYS }
    /// This bit is set to `value` by a read that finds the same bit, `distance` bytes further on, at `when`.
    "ddr.cell_read_coupling" ReadCoupling { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1, distance: FAR => 0x800 drawn [Between(72, 0x800)], when: LEVEL => 1, one_in: RATE => 1 drawn ALWAYS }
    /// This bit is forced to `value` when the bit `other` of its 64-bit word holds `when`, or changes to it.
    "ddr.word_coupling" WordCoupling { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1, other: DATA_LINE => 38, when: LEVEL => 1, by: Named(&["level", "edge"]) => 0, one_in: RATE => 1 drawn ALWAYS }
    /// This bit cannot hold `value` against its neighbours: the bits beside it, and the same bit of the words beside its own.
    "ddr.cell_pattern" PatternSensitive { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1, one_in: RATE => 1 drawn ALWAYS }
    /// The DRAM's decoder selects the word `distance` bytes further on in place of the one at this offset.
    "ddr.decoder_alias" DecoderAlias { offset: IN_DDR => 0x1234, distance: FAR => 0x2000, one_in: RATE => 1 drawn ALWAYS }
    /// The 8 KiB row with this offset reads as noise, in the chip on one byte lane.
    "ddr.row_dead" RowDead { offset: IN_DDR => 0x12_3456, lane: LANE => 2, one_in: RATE => 1 drawn ALWAYS }
    /// In each 4 MiB, the bit at this offset flips to `value` once the rows beside its own have been opened this often within 64 ms.
    "ddr.row_hammer" RowHammer { offset: Between(0, HAMMER_PERIOD - 1) => 0x12_3456, bit: BIT => 5, value: LEVEL => 0, activations: Between(1000, 1_000_000) => 10_000 drawn [Between(5000, 19_000)], one_in: RATE => 1 drawn ALWAYS }
    /// One of the ECC check bits of the word at this offset is stuck.
    "ddr.ecc_cell_stuck" CheckBitStuck { offset: IN_DDR => 0x1234, bit: BIT => 5, value: LEVEL => 1 }
    /// ECC does not correct errors, or corrects them without logging them.
    "ddr.ecc_broken" EccBroken { fails_to: Named(&["correct", "log"]) => 1 }
    /// Simultaneous switching noise: DQ`bit` is wrong when at least this many lines switch the same way at once.
    "ddr.switching_noise" SwitchingNoise { bit: DATA_LINE => 13, lines: Between(16, 64) => 56 drawn [Between(44, 64)], one_in: RATE => 4 drawn SOMETIMES }
    /// DQ`bit` is pulled along when this many lines on each side of it switch the same way at once.
    "ddr.crosstalk" Crosstalk { bit: DATA_LINE => 13, neighbours: Between(1, 8) => 4, one_in: RATE => 4 drawn SOMETIMES }
    /// Intersymbol interference: DQ`bit` misses the first edge after it has kept its level for this many beats.
    "ddr.late_edge" LateEdge { bit: DATA_LINE => 13, beats: Between(4, 1000) => 32 drawn [Between(8, 100)], one_in: RATE => 4 drawn SOMETIMES }
    /// The supply resonates, and DQ`bit` is wrong, once 48 lines have switched 8 times, this many beats apart.
    "ddr.resonance" Resonance { bit: DATA_LINE => 13, beats: Between(1, 64) => 4 drawn [OneOf(&[1, 2, 4, 8, 16])], one_in: RATE => 4 drawn SOMETIMES }
    /// The reference voltage is marginal: DQ`bit` is taken as `value` when at least this many other lines are at it.
    "ddr.vref_marginal" VrefMarginal { bit: DATA_LINE => 13, value: LEVEL => 1, lines: Between(32, 63) => 56 drawn [Between(48, 63)], one_in: RATE => 4 drawn SOMETIMES }
    /// DQ`bit` is wrong in the first beat after a burst in the other direction.
    "ddr.turnaround" Turnaround { bit: DATA_LINE => 13, turn: Named(&["write_to_read", "read_to_write"]) => 0, one_in: RATE => 100 drawn RARELY }
    /// The supply droops at a step in the load: DQ`bit` is wrong in the 256th beat after the bus was idle for this many microseconds.
    "ddr.load_step" LoadStep { bit: DATA_LINE => 13, us: Between(1, 100_000) => 200 drawn [Between(10, 400)], one_in: RATE => 2 drawn SOMETIMES }
    /// DQ`bit` is wrong in the CPU's reads while the NPU has a job.
    "ddr.dma_contention" DmaContention { bit: DATA_LINE => 13, one_in: RATE => 100 drawn RARELY }
    /// Jitter: DQ`bit` is wrong at random, in reads or in writes.
    "ddr.jitter" Jitter { bit: DATA_LINE => 13, during: Named(&["reads", "writes"]) => 0, one_in: RATE => 1000 drawn RARELY }
    /// A write does not reach the DRAM.
    "ddr.lost_write" LostWrite { one_in: RATE => 1000 drawn RARELY }
    /// The read strobe slips, so a read returns the word that was on the bus before.
    "ddr.stale_read" StaleRead { one_in: RATE => 1000 drawn RARELY }
    /// The masks of two byte lanes are swapped.
    "ddr.mask_swapped" MaskSwapped { lane: LANE => 2, other: LANE => 5 }
    /// A write of this many bytes overwrites its whole word.
    "ddr.narrow_write" NarrowWrite { bytes: OneOf(&[2, 4]) => 2, one_in: RATE => 1 drawn SOMETIMES }
    /// A read of this many bytes returns the lowest bytes of its word, wherever in the word it is.
    "ddr.narrow_read" NarrowRead { bytes: OneOf(&[1, 2, 4]) => 2, one_in: RATE => 1 drawn SOMETIMES }
    /// The channel runs at half of its speed, or uses half of its width. All data is right.
    "ddr.channel_halved" ChannelHalved { half: Named(&["speed", "width"]) => 0 }

    /// The device tree has an NPU, and nothing answers there.
    "npu.absent" Absent {}
    /// The NPU reports this major version of the HSI.
    "npu.wrong_version" WrongVersion { major: Between(0, 255) => 2 drawn [OneOf(&[0, 2]), Between(3, 255)] }
    /// One bit of a register is stuck.
    "npu.register_stuck" RegisterStuck { register: REGISTER => 0, bit: Between(0, 31) => 9, value: LEVEL => 1 }
    /// A data line of the bus to the NPU's registers is stuck.
    "npu.register_data_stuck" RegisterDataStuck { bit: Between(0, 31) => 9, value: LEVEL => 0 }
    /// An address line of that bus is stuck at 0.
    "npu.register_addr_stuck" RegisterAddressStuck { bit: Between(2, 7) => 6 }
    /// The decoder selects the register `other` in place of this one.
    "npu.register_alias" RegisterAlias { register: REGISTER => 0, other: REGISTER => 1 }
    /// One bit of a register flips when the same bit of the register `other` rises.
    "npu.register_coupling" RegisterCoupling { register: REGISTER => 0, other: REGISTER => 1, bit: Between(0, 31) => 9 }
    /// A write to any of the NPU's registers is lost.
    "npu.register_lost_write" RegisterLostWrite { one_in: RATE => 100 drawn RARELY }
    /// A data line from the CPU to this memory is stuck.
    "npu.memory_data_stuck" MemoryDataStuck { memory: NPU_MEMORY => 0, bit: DATA_LINE => 13, value: LEVEL => 0 }
    /// Two data lines from the CPU to this memory are shorted. Where they differ, `wins` is the level of both.
    "npu.memory_data_short" MemoryDataShort { memory: NPU_MEMORY => 0, bit: DATA_LINE => 3, other: DATA_LINE => 40, wins: LEVEL => 0 }
    /// An address line from the CPU to this memory is stuck.
    "npu.memory_addr_stuck" MemoryAddressStuck { memory: NPU_MEMORY => 0, bit: SRAM_ADDRESS_LINE => 12, value: LEVEL => 0 }
    /// Two address lines from the CPU to this memory are shorted. Where they differ, `wins` is the level of both.
    "npu.memory_addr_short" MemoryAddressShort { memory: NPU_MEMORY => 0, bit: SRAM_ADDRESS_LINE => 7, other: SRAM_ADDRESS_LINE => 12, wins: LEVEL => 0 }
    /// One bit of the byte at this offset in this memory flips when the CPU raises the same bit, `distance` bytes further on.
    "npu.memory_coupling" MemoryCoupling { memory: NPU_MEMORY => 0, offset: IN_SRAM => 0x1234 drawn [IN_ICCM, IN_SRAM], bit: BIT => 5, distance: Between(8, 0x4000) => 0x800 }
    /// A write from the CPU to this memory is lost.
    "npu.memory_lost_write" MemoryLostWrite { memory: NPU_MEMORY => 0, one_in: RATE => 1000 drawn RARELY }
    /// One bit of the byte at this offset in ICCM is stuck.
    "npu.iccm_stuck" IccmStuck { offset: IN_ICCM => 0x1234, bit: BIT => 5, value: LEVEL => 1 }
    /// One bit of the byte at this offset in SRAM is stuck.
    "npu.sram_stuck" SramStuck { offset: IN_SRAM => 0xa_1234, bit: BIT => 5, value: LEVEL => 1 }
    /// The engine reverses the bytes in each group of this many.
    "npu.dma_swaps" DmaSwaps { engine: DIRECTION => 0, bytes: OneOf(&[2, 4, 8, 16]) => 4 }
    /// The engine flips one bit of a transfer.
    "npu.dma_flips" DmaFlips { engine: DIRECTION => 0, one_in: RATE => 2 drawn [Between(1, 4)] }
    /// The engine leaves out the last 64 bytes of a transfer.
    "npu.dma_drops_burst" DmaDropsBurst { engine: DIRECTION => 1 }
    /// A store writes this many bytes more than each run has.
    "npu.dma_overrun" DmaOverrun { bytes: Between(1, 64) => 1 }
    /// The engine drives this bit of each address as 0.
    "npu.dma_address_bit" DmaAddressBit { engine: DIRECTION => 0, bit: DMA_BIT => 37 }
    /// The engine moves single beats, and takes this many times as long.
    "npu.dma_no_burst" DmaNoBurst { engine: DIRECTION => 0, factor: Between(2, 16) => 8 }
    /// A load pads with 0, whatever `pad` says.
    "npu.pad_ignored" PadIgnored {}
    /// One kind of cache maintenance has no effect, as if the driver left it out.
    "npu.cache_step_lost" CacheStepLost { step: Named(&["clean", "clean_invalidate", "invalidate"]) => 0 }
    /// Transfers are not checked against the size of their region.
    "npu.bounds_unchecked" BoundsUnchecked {}
    /// Every region is writable.
    "npu.read_only_ignored" ReadOnlyIgnored {}
    /// The engine never finishes an instruction.
    "npu.engine_hang" EngineHang { engine: ENGINE => 1 }
    /// The matrix engine finishes no instruction until the NPU is next reset.
    "npu.engine_wedged" EngineWedged {}
    /// The engine signals an event when its instruction is issued, and not when it has finished.
    "npu.event_early" EventEarly { engine: ENGINE => 0 }
    /// The counter stays at 0.
    "npu.counter_dead" CounterDead { counter: Named(&["CYCLES", "MACS", "LOADED_BYTES", "STORED_BYTES"]) => 0 }
    /// The NPU divides its clock by this.
    "npu.clock_divided" ClockDivided { by: Between(2, 16) => 2 }
    /// A breakpoint does not halt the job.
    "npu.breakpoint_ignored" BreakpointIgnored {}
    /// The interrupt line never rises.
    "npu.irq_lost" IrqLost {}
    /// The interrupt line is high whenever the NPU is running.
    "npu.irq_stuck" IrqStuck {}
    /// The interrupt comes on this SPI, and not on the one in the device tree.
    "npu.irq_wrong_line" IrqWrongLine { spi: Between(map::NPU_SPI as u64 + 1, 255) => 177 drawn [OneOf(&[177, 208]), Between(178, 255)] }
    /// The products of one cell of the MAC array are stuck at 0.
    "npu.mac_stuck" MacStuck { row: IN_TILE => 3, col: IN_TILE => 7 }
    /// The array ignores `transpose`.
    "npu.transpose_ignored" TransposeIgnored {}
    /// The array takes this operand as unsigned.
    "npu.unsigned_operands" UnsignedOperands { operand: Named(&["A", "B", "both"]) => 2 }
    /// The array takes -128 for -127.
    "npu.symmetric_operands" SymmetricOperands {}
    /// Sums wrap where they should saturate.
    "npu.wrapping" Wrapping {}
    /// The bytes of an immediate are swapped.
    "npu.immediate_swapped" ImmediateSwapped {}
    /// `requant` always rounds down, always once, or always twice.
    "npu.wrong_rounding" WrongRounding { rounds: Named(&["down", "once", "twice"]) => 0 }
    /// `requant` adds the zero point in 32 bits, without saturation.
    "npu.zero_point_wraps" ZeroPointWraps {}
    /// In one lane of the vector unit, the lowest bit of this instruction's results is inverted.
    "npu.lane_flips" LaneFlips { instruction: Named(&["combine", "softmax", "sum"]) => 0 }
    /// An access to the NPU ends in an SError.
    "npu.serror" SError {}
    /// An access to the NPU never ends.
    "npu.bus_hang" BusHang {}

    /// This sensor of the RK3588 is at this temperature.
    "rk3588.hot" RkHot { sensor: RK_SENSOR => 6, celsius: Between(115, 125) => 118 }
    /// This sensor never gives a reading.
    "rk3588.sensor_dead" RkSensorDead { sensor: RK_SENSOR => 6 }
    /// Something holds the clock line of the regulator's I2C bus low.
    "rk3588.i2c_stuck" RkI2cStuck {}
    /// The regulator of the NPU's rail does not answer.
    "rk3588.regulator_absent" RkRegulatorAbsent {}
    /// Another part is fitted in the regulator's place.
    "rk3588.regulator_wrong" RkRegulatorWrong {}
    /// The NPU's rail is switched off.
    "rk3588.rail_off" RkRailOff {}
    /// The NPU's rail is set to this, which is too low.
    "rk3588.rail_low" RkRailLow { mv: Between(500, 674) => 600 }
    /// The NPU's rail is set to this, which is too high.
    "rk3588.rail_high" RkRailHigh { mv: Between(957, 1490) => 1000 }
    /// GPLL, which clocks the NPU, is not locked.
    "rk3588.pll_unlocked" RkPllUnlocked {}
    /// This power domain never comes on.
    "rk3588.domain_dead" RkDomainDead { domain: Named(&["npu", "nputop", "npu1", "npu2"]) => 1 }
    /// The bus of this core of the NPU stays idle.
    "rk3588.idle_stuck" RkIdleStuck { core: RK_CORE => 1 }
    /// The gate of this core's AXI clock stays closed.
    "rk3588.gate_stuck" RkGateStuck { core: RK_CORE => 1 }
    /// This core's AXI reset stays on.
    "rk3588.reset_stuck" RkResetStuck { core: RK_CORE => 1 }
    /// A reset has no effect on this core.
    "rk3588.reset_ignored" RkResetIgnored { core: RK_CORE => 1 }
    /// This core has the RK3576's version.
    "rk3588.wrong_version" RkWrongVersion { core: RK_CORE => 1 }
    /// This core's IOMMU cannot be switched off.
    "rk3588.iommu_stuck" RkIommuStuck { core: RK_CORE => 1 }
    /// This core's interrupt line never rises.
    "rk3588.irq_lost" RkIrqLost { core: RK_CORE => 1 }
    /// This core's interrupt line is always high.
    "rk3588.irq_stuck" RkIrqStuck { core: RK_CORE => 1 }
    /// This core never finishes a job.
    "rk3588.job_hang" RkJobHang { core: RK_CORE => 1 }
    /// This core's DMA gets a bus error.
    "rk3588.dma_error" RkDmaError { core: RK_CORE => 1, direction: Named(&["read", "write"]) => 0 }
    /// This core writes past the end of its output.
    "rk3588.dma_overrun" RkDmaOverrun { core: RK_CORE => 1 }
    /// This address bit is 0 when this core reads its input.
    "rk3588.dma_address" RkDmaAddress { core: RK_CORE => 1, bit: Between(24, 25) => 24 }
    /// In this core, the products of one input channel and one kernel, each modulo 32, are 0.
    "rk3588.mac_stuck" RkMacStuck { core: RK_CORE => 1, channel: Between(0, 31) => 3, kernel: Between(0, 31) => 7 }
    /// The NPU's results are wrong above this clock rate. Only `--npu-mhz` can find it.
    "rk3588.slow_silicon" RkSlowSilicon { mhz: Between(200, 550) => 400 }

    /// One bit of the register at this address is stuck, for writes and for reads.
    "blind.register" BlindRegister { address: Between(map::POWER.start, map::NPU.end - 1) => 0xb10_0014, bit: Between(0, 63) => 0, value: LEVEL => 1 }
    /// One bit flips in one DMA transfer. They count from 0, and `bit` is modulo the transfer's size.
    "blind.dma" BlindDma { transfer: Between(0, 0xffff_ffff) => 0, bit: Between(0, 0xffff_ffff) => 0 }
    /// A data line from the CPU to this block is stuck.
    "blind.data" BlindData { block: ANY_BLOCK => 3, bit: DATA_LINE => 9, value: LEVEL => 0 }
    /// An address line from the CPU to this block is stuck.
    "blind.address" BlindAddress { block: ANY_BLOCK => 3, bit: Between(2, DDR_BYTES.ilog2() as u64 - 1) => 6, value: LEVEL => 0 }
    /// A write to this block is lost.
    "blind.lost" BlindLost { block: ANY_BLOCK => 3, one_in: RATE => 100 }
    /// An access to this block is repeated: a write comes again after the next one, and a read answers the next one too.
    "blind.repeated" BlindRepeated { block: ANY_BLOCK => 3, one_in: RATE => 100 }
    /// One bit flips in an access to this block.
    "blind.flip" BlindFlip { block: ANY_BLOCK => 3, bit: DATA_LINE => 9, one_in: RATE => 100 }
}
