//! The cause that the log has to give for a fault to count as named.

use std::ops::Range;

use firstlight_emulator::faults::Defect::{self, *};
use firstlight_emulator::map;

use crate::log::Cause;

/// The NPU's rail in the ROCK 5B's tree.
const RK3588_RAIL: &str = "vdd_npu_s0";
/// The fastest clock that `clock.cores` believes of a core, in megahertz.
const FASTEST_CORE_MHZ: u64 = 10_000;

/// Whether `found` has the part and the kind of `defect`, and the evidence that says where it is.
pub(crate) fn names(found: &Cause, defect: Defect) -> bool {
    // A cause without a block is in DRAM.
    let is_elsewhere =
        defect.parts().0.name.starts_with("ddr.") && found.evidence.contains_key("block");
    !is_elsewhere && expected(defect).is_some_and(|expected| covers(found, &expected))
}

/// Whether `found` has the part, the kind and all the evidence of `expected`.
pub(crate) fn covers(found: &Cause, expected: &Cause) -> bool {
    (expected.part == found.part && expected.kind == found.kind)
        && expected.evidence.iter().all(|(key, value)| found.evidence.get(key) == Some(value))
}

macro_rules! cause {
    ($part:ident $kind:ident $(, $key:ident = $value:expr)*) => {
        Cause {
            part: stringify!($part).into(),
            kind: stringify!($kind).into(),
            evidence: [$((stringify!($key).into(), $value.to_string())),*].into(),
            error: None,
        }
    };
}

/// `None` for a fault that stands for no part, or that leaves no verdict.
fn expected(defect: Defect) -> Option<Cause> {
    let (kind, values) = defect.parts();
    // The first parameter as a spec has it: a rail, a clock, an engine, a register.
    let name = kind.parameters.first().map_or(String::new(), |first| first.values.show(values[0]));
    let hex = |number: u64| format!("{number:#x}");
    let npu = format!("npu@{:x}", map::NPU.start);
    let device = match &*name {
        "ddr" => format!("ddr-controller@{:x}", map::DDR_CONTROLLER.start),
        _ => npu.clone(),
    };
    let (dq, a) = (|bit: u64| format!("DQ{bit}"), |bit: u64| format!("A{bit}"));
    let top_bit = u64::from((map::DDR.end - map::DDR.start).ilog2() - 1);
    // The 64-bit word that has the byte at `offset`, and the place in it of a bit of that byte.
    let word = |memory: Range<u64>, offset: u64| hex(memory.start + (offset & !7));
    let in_word = |offset: u64, bit: u64| offset % 8 * 8 + bit;
    let in_cell = |mut cause: Cause, offset: u64, bit: u64| {
        cause.evidence.insert("address".into(), word(map::DDR, offset));
        cause.evidence.insert("line".into(), dq(in_word(offset, bit)));
        cause
    };
    let place = |offset: u64| word(map::DDR, offset);
    let data_bit = |bit: u64| format!("data_bit{bit}");
    let address_bit = |bit: u64| format!("address_bit{bit}");
    // The NPU's memory that has this name.
    let memory = |name: &str| if name == "sram" { map::SRAM } else { map::ICCM };
    let in_memory = |mut cause: Cause, block: &str, offset: u64, bit: u64| {
        cause.evidence.insert("block".into(), block.into());
        cause.evidence.insert("address".into(), word(memory(block), offset));
        cause.evidence.insert("line".into(), data_bit(in_word(offset, bit)));
        cause
    };
    let register = |index: u64| hex(map::test_register(index));
    const REGISTERS: &str = "npu_registers";
    Some(match defect {
        RailDead { .. } => cause!(rail dead, rail = name),
        RailLow { .. } => cause!(rail low, rail = name),
        RailHigh { .. } => cause!(rail high, rail = name),
        RailSlow { .. } => cause!(rail slow, rail = name),
        RailSags { .. } => cause!(rail sags, rail = name),
        Brownout {} => cause!(supply alarm, alarm = "under-voltage"),
        Hot { celsius } => cause!(chip hot, celsius = celsius),
        HeatsUp { .. } => cause!(chip hot),
        SwitchDead { domain } => cause!(power_domain unsettled, domain = domain, device = device),
        IsolationStuck { domain } => {
            cause!(power_domain isolation_stuck, domain = domain, device = device)
        }
        ResetStuck { domain } => cause!(power_domain reset_stuck, domain = domain, device = device),

        NoReference {} => cause!(oscillator stopped),
        ReferenceSlow { .. } | ReferenceFast { .. } => cause!(oscillator wrong_rate),
        PllNoLock { .. } => cause!(pll no_lock, clock = name),
        PllSlow { .. } | PllFast { .. } => cause!(pll wrong_rate, clock = name),
        PllUnlocks { .. } => cause!(pll lost_lock, clock = name),
        GateStuck { state: 0, .. } => cause!(clock_gate stuck_closed, clock = name),
        GateStuck { .. } => cause!(clock_gate stuck_open, clock = name),
        TimerMisstated { ghz, mhz } => match if mhz == 0 { 1000 * ghz } else { mhz } {
            // The emulated core runs at the timer's rate, so it seems to run at the stated one.
            mhz if mhz > FASTEST_CORE_MHZ => cause!(core wrong_clock),
            mhz => cause!(timer misstated, stated_hz = mhz * 1_000_000),
        },

        DataStuck { bit, value } => cause!(data_line stuck, line = dq(bit), level = value),
        DataShort { bit, other, .. } => {
            cause!(data_line shorted, line = dq(bit.min(other)), other = dq(bit.max(other)))
        }
        AddressStuck { bit, .. } if bit != top_bit => cause!(address_line stuck, line = a(bit)),
        AddressShort { bit, other, .. } => {
            cause!(address_line shorted, line = a(bit.min(other)), other = a(bit.max(other)))
        }
        HalfMissing { reads: 0 } => {
            let Range { start, end } = map::DDR;
            cause!(dram missing, start = hex(start.midpoint(end)), end = hex(end))
        }
        HalfMissing { .. } | AddressStuck { .. } => {
            cause!(address_line stuck_or_half_missing, line = a(top_bit))
        }
        NoWindow { lane } => cause!(byte_lane no_window, lane = lane),
        Marginal { lane, taps } => cause!(byte_lane marginal, lane = lane, taps = taps),
        TrainingFlaky { lane, .. } => cause!(byte_lane intermittent, lane = lane),
        Mismatch { ohms } => cause!(ddr_pads mismatch, setting = "termination", ohms = ohms),
        SlowReset { .. } => cause!(dram needs_longer_reset),
        MaskDead { lane } => cause!(byte_mask dead, lane = lane),
        CellStuck { offset, bit, value } => in_cell(cause!(cell stuck, level = value), offset, bit),
        CellTransition { offset, bit, to } | ReadDestructive { offset, bit, value: to, .. } => {
            in_cell(cause!(cell stuck, opposite = to), offset, bit)
        }
        CellCoupling { offset, bit, distance }
        | StateCoupling { offset, bit, distance, .. }
        | ReadCoupling { offset, bit, distance, .. } => {
            let aggressor = word(map::DDR, offset + distance);
            in_cell(cause!(cell coupled, aggressor = aggressor), offset, bit)
        }
        CellRetention { offset, bit, value, .. } => {
            in_cell(cause!(cell leaks, level = value), offset, bit)
        }
        CellFlaky { offset, bit, .. } => in_cell(cause!(cell intermittent), offset, bit),
        DeceptiveRead { offset, bit, value, .. } => {
            in_cell(cause!(cell upset_by_read, level = value), offset, bit)
        }
        WriteDisturb { offset, bit, value, .. } => {
            in_cell(cause!(cell upset_by_write, level = value), offset, bit)
        }
        WordCoupling { offset, bit, other, .. } => {
            in_cell(cause!(cell coupled_in_word, other = dq(other)), offset, bit)
        }
        PatternSensitive { offset, bit, .. } => {
            in_cell(cause!(cell pattern_sensitive), offset, bit)
        }
        DecoderAlias { offset, distance, .. } => {
            cause!(decoder aliases, address = place(offset), alias = place(offset + distance))
        }
        RowDead { offset, lane, .. } => {
            cause!(cell row, start = place(offset & !0x1fff), bits = hex(0xff << (8 * lane)))
        }
        RowHammer { offset, bit, .. } => cause!(cell hammered, line = dq(in_word(offset, bit))),
        CheckBitStuck { offset, bit, .. } => {
            cause!(ecc corrected, address = place(offset), check_bit = bit)
        }
        EccBroken { fails_to: 0 } => cause!(ecc does_not_correct),
        EccBroken { .. } => cause!(ecc does_not_log),
        SwitchingNoise { bit, .. }
        | Crosstalk { bit, .. }
        | LateEdge { bit, .. }
        | Resonance { bit, .. }
        | VrefMarginal { bit, .. }
        | Turnaround { bit, .. }
        | LoadStep { bit, .. }
        | DmaContention { bit, .. }
        | Jitter { bit, .. } => cause!(data_line unreliable, line = dq(bit)),
        LostWrite { .. } => cause!(strobe loses_writes),
        StaleRead { .. } => cause!(strobe repeats_reads),
        MaskSwapped { lane, other } => cause!(byte_mask blocks, lane = lane.min(other)),
        NarrowWrite { bytes, .. } => cause!(byte_mask wrong_narrow_write, bytes = bytes),
        NarrowRead { bytes, .. } => cause!(byte_lane wrong_narrow_read, bytes = bytes),
        ChannelHalved { .. } => cause!(ddr_channel slow),

        Absent {} => cause!(device no_answer, device = npu, domain = "running"),
        WrongVersion { major } => cause!(npu wrong_version, major = major),
        RegisterStuck { bit, value, .. } => {
            cause!(register stuck, register = name, bit = bit, level = value)
        }
        RegisterDataStuck { bit, value } => {
            cause!(data_line stuck, block = REGISTERS, line = data_bit(bit), level = value)
        }
        RegisterAddressStuck { bit } => {
            cause!(address_line stuck, block = REGISTERS, line = address_bit(bit))
        }
        RegisterAlias { register: one, other } => {
            cause!(decoder aliases, address = register(one.min(other)), alias = register(one.max(other)))
        }
        RegisterCoupling { register: victim, other, bit } => {
            cause!(cell coupled, address = register(victim), line = data_bit(bit), aggressor = register(other))
        }
        RegisterLostWrite { .. } => cause!(strobe loses_writes, block = REGISTERS),
        MemoryDataStuck { bit, value, .. } => {
            cause!(data_line stuck, block = name, line = data_bit(bit), level = value)
        }
        MemoryDataShort { bit, other, .. } => {
            let [line, other] = [bit.min(other), bit.max(other)].map(data_bit);
            cause!(data_line shorted, block = name, line = line, other = other)
        }
        MemoryAddressStuck { bit, .. } if 2 << bit == memory(&name).end - memory(&name).start => {
            cause!(address_line stuck_or_half_missing, block = name, line = address_bit(bit))
        }
        MemoryAddressStuck { bit, .. } => {
            cause!(address_line stuck, block = name, line = address_bit(bit))
        }
        MemoryAddressShort { bit, other, .. } => {
            let [line, other] = [bit.min(other), bit.max(other)].map(address_bit);
            cause!(address_line shorted, block = name, line = line, other = other)
        }
        MemoryCoupling { offset, bit, distance, .. } => {
            let aggressor = word(memory(&name), offset + distance);
            in_memory(cause!(cell coupled, aggressor = aggressor), &name, offset, bit)
        }
        MemoryLostWrite { .. } => cause!(strobe loses_writes, block = name),
        IccmStuck { offset, bit, value } => {
            in_memory(cause!(cell stuck, level = value), "iccm", offset, bit)
        }
        SramStuck { offset, bit, value } => {
            in_memory(cause!(cell stuck, level = value), "sram", offset, bit)
        }
        DmaFlips { .. } => cause!(dma corrupts, engine = name),
        DmaSwaps { bytes, .. } => cause!(dma swaps_bytes, engine = name, group = bytes),
        DmaDropsBurst { .. } => cause!(dma drops_last_burst, engine = name),
        DmaOverrun { .. } => cause!(dma outside_buffer),
        DmaAddressBit { bit, .. } => cause!(dma loses_address_bit, engine = name, bit = bit),
        DmaNoBurst { .. } => cause!(dma no_bursts, engine = name),
        PadIgnored {} => cause!(dma ignores_pad),
        CacheStepLost { step: 0 } => cause!(cache input_not_cleaned),
        CacheStepLost { step: 1 } => cause!(cache output_not_cleaned),
        CacheStepLost { .. } => cause!(cache output_not_invalidated),
        BoundsUnchecked {} => cause!(npu_checks not_refused, program = "store_past_region"),
        ReadOnlyIgnored {} => cause!(npu_checks not_refused, program = "store_to_read_only"),
        EngineHang { .. } => cause!(npu_engine stuck, engine = name),
        EngineWedged {} => cause!(npu_engine stuck, engine = "matrix"),
        EventEarly { .. } => cause!(npu_engine event_early, engine = name),
        CounterDead { .. } => cause!(npu_counter wrong, counter = name, read = 0),
        ClockDivided { .. } => cause!(npu wrong_clock),
        BreakpointIgnored {} => cause!(npu_debug no_halt),
        IrqLost {} => cause!(npu_interrupt lost),
        IrqStuck {} => cause!(npu_interrupt line_stuck),
        IrqWrongLine { spi } => cause!(npu_interrupt wrong_line, spi = spi),
        MacStuck { row, col } => cause!(mac_array bad_cell, mac_row = row, mac_column = col),
        TransposeIgnored {} => cause!(mac_array ignores_transpose),
        UnsignedOperands { .. } => {
            cause!(mac_array unsigned_operand, operand = name.to_lowercase())
        }
        SymmetricOperands {} => cause!(mac_array symmetric_operands),
        Wrapping {} => cause!(mac_array wraps),
        ImmediateSwapped {} => cause!(mac_array swaps_immediate),
        WrongRounding { .. } => cause!(vector_unit wrong_rounding, rounds = name),
        ZeroPointWraps {} => cause!(vector_unit zero_point_wraps),
        LaneFlips { .. } => cause!(model wrong_layer),
        WatchdogStopped {} => cause!(watchdog not_counting),
        WatchdogDeaf {} => cause!(watchdog not_fed),
        SError {} => cause!(device serror, device = npu),
        RkHot { .. } => cause!(chip hot, sensor = name),
        RkSensorDead { .. } => cause!(thermometer silent, sensor = name),
        RkI2cStuck {} => cause!(i2c stuck),
        RkRegulatorAbsent {} => cause!(regulator no_answer, address = "0x42"),
        RkRegulatorWrong {} => cause!(regulator wrong_id),
        RkRailOff {} => cause!(rail switched_off, rail = RK3588_RAIL),
        RkRailLow { .. } => cause!(rail low, rail = RK3588_RAIL),
        RkRailHigh { .. } => cause!(rail high, rail = RK3588_RAIL),
        RkPllUnlocked {} => cause!(pll no_lock, clock = "gpll"),
        RkDomainDead { domain } => cause!(power_domain unsettled, domain = 8 + domain),
        RkIdleStuck { core } => cause!(power_domain idle_stuck, domain = 9 + core),
        RkGateStuck { core } => cause!(clock_gate stuck_closed, npu_core = core),
        RkResetStuck { core } => cause!(npu_reset stuck, npu_core = core),
        RkResetIgnored { core } => cause!(npu_reset ineffective, npu_core = core),
        RkWrongVersion { core } => cause!(npu wrong_rk3588_version, npu_core = core),
        RkIommuStuck { core } => cause!(iommu stuck, npu_core = core),
        RkIrqLost { core } => cause!(interrupt not_taken, npu_core = core),
        RkIrqStuck { core } => cause!(interrupt stuck, npu_core = core),
        RkJobHang { core } => cause!(npu_job never_ends, npu_core = core),
        RkDmaError { core, direction } => {
            cause!(dma bus_error, npu_core = core, transfer = kind.parameters[1].values.show(direction))
        }
        RkDmaOverrun { core } => cause!(dma outside_buffer, npu_core = core),
        RkDmaAddress { core, bit } => cause!(dma loses_address_bit, npu_core = core, bit = bit),
        RkMacStuck { core, channel, kernel } => {
            cause!(mac_array bad_cell, npu_core = core, mac_row = channel, mac_column = kernel)
        }
        RkSlowSilicon { .. } => cause!(npu wrong_when_fast),
        BusHang {}
        | BlindRegister { .. }
        | BlindDma { .. }
        | BlindData { .. }
        | BlindAddress { .. }
        | BlindLost { .. }
        | BlindRepeated { .. }
        | BlindFlip { .. } => return None,
    })
}

#[cfg(test)]
mod tests {
    use firstlight_emulator::faults::{CATALOGUE, Fault};

    use super::*;

    #[test]
    fn a_wrong_part_kind_or_place_is_not_named() {
        let stuck = DataStuck { bit: 13, value: 0 };
        assert!(names(&cause!(data_line stuck, line = "DQ13", level = 0, read = "0x0"), stuck));
        for wrong in [
            cause!(address_line stuck, line = "DQ13", level = 0),
            cause!(data_line unreliable, line = "DQ13", level = 0),
            cause!(data_line stuck, line = "DQ1", level = 0),
            cause!(data_line stuck, line = "DQ130", level = 0),
            cause!(data_line stuck, line = "DQ13", level = 1),
            cause!(data_line stuck, level = 0),
        ] {
            assert!(!names(&wrong, stuck), "{wrong:?}");
        }
        // As a substring, "column 1" is in "column 12".
        let found = cause!(mac_array bad_cell, mac_row = 3, mac_column = 12);
        assert!(names(&found, MacStuck { row: 3, col: 12 }));
        assert!(!names(&found, MacStuck { row: 3, col: 1 }));
    }

    #[test]
    fn one_kind_s_cause_names_another_kind_only_where_they_are_one_defect() {
        let default = |name: &str| name.parse::<Fault>().unwrap().defect;
        let mut confused = Vec::new();
        for (index, kind) in CATALOGUE.iter().enumerate() {
            // A marginal line is named as that, whatever provokes it.
            let Some(cause) = expected(default(kind.name)).filter(|it| it.kind != "unreliable")
            else {
                continue;
            };
            let others = CATALOGUE[index + 1..].iter().filter(|it| names(&cause, default(it.name)));
            confused.extend(others.map(|other| [kind.name, other.name]));
        }
        let alike = [
            ["power.hot", "power.heats_up"],
            ["clock.reference_slow", "clock.reference_fast"],
            ["clock.pll_slow", "clock.pll_fast"],
            ["ddr.cell_coupling", "ddr.cell_read_coupling"],
            ["npu.engine_hang", "npu.engine_wedged"],
        ];
        assert_eq!(confused, alike);
    }
}
