//! What a log has to say for a fault to count as named: the part, and how it is broken.

use firstlight_emulator::faults::Defect::{self, *};
use firstlight_emulator::map;
use firstlight_hsi::{SRAM_BANKS, SRAM_BYTES};

/// The phrases that one error line of the first failing test has to have. None will do for a fault
/// that stands for no part, or that leaves no verdict.
pub fn phrases(defect: Defect) -> Vec<String> {
    let (kind, values) = defect.parts();
    // The first parameter as a spec has it: a rail, a clock, a register.
    let part = kind.parameters.first().map_or(String::new(), |first| first.values.show(values[0]));
    let engine = part.get(..1).map_or(String::new(), |initial| initial.to_uppercase() + &part[1..]);
    let word = |memory: &std::ops::Range<u64>, offset: u64| memory.start + (offset & !7);
    let cell = |offset: u64, bit: u64| {
        format!("cell at {:#x} on DQ{}", word(&map::DDR, offset), offset % 8 * 8 + bit)
    };
    let pick = |index: u64, words: &[&'static str]| {
        (0..).zip(words).find(|(at, _)| *at == index).map_or("", |(_, words)| *words)
    };
    macro_rules! says {
        ($($phrase:literal $(($($argument:expr),*))?),*) => {
            vec![$(format!($phrase $($(, $argument)*)?)),*]
        };
    }
    match defect {
        RailDead { .. } => says!("rail {part} is dead"),
        RailLow { .. } => says!("rail {part} is low"),
        RailHigh { .. } => says!("rail {part} is high"),
        RailSlow { .. } => says!("rail {part} is slow"),
        RailSags { .. } => says!("rail {part} sags under NPU load"),
        Brownout {} => says!("under-voltage"),
        Hot { celsius } => says!("the chip is at {celsius} C"),
        SwitchDead { domain } => says!("{part}", "power domain {domain} did not settle"),
        IsolationStuck { domain } => says!("{part}", "isolation of power domain {domain} is stuck"),
        ResetStuck { domain } => says!("{part}", "reset of power domain {domain} is stuck"),

        NoReference {} => says!("the reference oscillator is not running"),
        ReferenceSlow { .. } => says!("clock reference runs at", "the oscillator"),
        PllNoLock { .. } => says!("PLL {part} did not lock"),
        PllSlow { .. } | PllFast { .. } => says!("clock {part} runs at", "its PLL"),
        PllUnlocks { .. } => says!("PLL {part} has lost its lock"),
        GateStuck { state, .. } => {
            says!("gate of clock {part} is stuck {}"(pick(state, &["closed", "open"])))
        }
        TimerMisstated { .. } => says!("the timer's frequency"),

        DataStuck { bit, value } => says!("DQ{bit} stuck at {value}"),
        DataShort { bit, other, .. } => {
            says!("DQ{} shorted to DQ{}:"(bit.min(other), bit.max(other)))
        }
        AddressStuck { bit, .. } => says!("A{bit} stuck"),
        AddressShort { bit, other, .. } => {
            says!("A{} shorted to A{}:"(bit.min(other), bit.max(other)))
        }
        NoWindow { lane } => says!("lane {lane} has no window"),
        Marginal { lane, taps } => says!("lane {lane} is marginal: its window has {taps} taps"),
        TrainingFlaky { lane, .. } => says!("lane {lane} trains only sometimes"),
        Mismatch { ohms } => says!("the pads do not match", "termination={ohms} "),
        SlowReset { .. } => says!("the DRAM needs a longer reset"),
        MaskDead { lane } => says!("byte mask of lane {lane} is dead"),
        HalfMissing { reads: 0 } => {
            says!("{:#x}-{:#x} are missing"(map::DDR.start.midpoint(map::DDR.end), map::DDR.end))
        }
        HalfMissing { .. } => says!("half of the memory is missing"),
        CellStuck { offset, bit, value } => says!("{} is stuck at {value}"(cell(offset, bit))),
        CellTransition { offset, bit, to } => {
            says!("{} "(cell(offset, bit)), "cannot change to {to}")
        }
        CellCoupling { offset, bit, distance } => {
            says!("{} is coupled to the word at {:#x}"(
                cell(offset, bit),
                word(&map::DDR, offset + distance)
            ))
        }
        CellRetention { offset, bit, .. } => says!("{} does not retain"(cell(offset, bit))),
        CellFlaky { offset, bit, .. } => says!("{} reads wrong now and then"(cell(offset, bit))),

        Absent {} => says!("npu@", "does not answer", "absent"),
        WrongVersion { major } => says!("follows HSI {major}."),
        RegisterStuck { bit, value, .. } => says!("{part} bit {bit} is stuck at {value}"),
        IccmStuck { offset, bit, .. } => {
            says!("ICCM: bit {} "(offset % 8 * 8 + bit), "at {:#x}"(word(&map::ICCM, offset)))
        }
        SramStuck { offset, bit, .. } => says!(
            "SRAM bank {}: bit {} "(
                offset / u64::from(SRAM_BYTES / SRAM_BANKS),
                offset % 8 * 8 + bit
            ),
            "at {:#x}"(word(&map::SRAM, offset))
        ),
        DmaSwaps { bytes, .. } => {
            says!("{engine} engine's DMA swaps the bytes in each group of {bytes}")
        }
        DmaDropsBurst { .. } => says!("{engine} engine's DMA drops its last burst"),
        DmaOverrun { .. } => says!("DMA wrote outside its buffer"),
        DmaAddressBit { bit, .. } => says!("{engine} engine's DMA loses address bit {bit}:"),
        DmaNoBurst { .. } => says!("{engine} engine's DMA does not burst"),
        PadIgnored {} => says!("pads with 0"),
        CacheStepLost { step } => says!(
            "stale data",
            "{}"(pick(
                step,
                &["input was not cleaned", "output was not cleaned", "output was not invalidated"]
            ))
        ),
        BoundsUnchecked {} => says!("past the end of its region was not refused"),
        ReadOnlyIgnored {} => says!("not writable was not refused"),
        EngineHang { .. } => says!("the {engine} engine is stuck"),
        EngineWedged {} => says!("the Matrix engine is stuck"),
        EventEarly { .. } => says!("the {engine} engine's event fires early"),
        CounterDead { .. } => says!("the counter {part} reads 0"),
        ClockDivided { .. } => says!("the NPU runs at", "its clock tree is wrong"),
        BreakpointIgnored {} => says!("a breakpoint or a step did not halt"),
        IrqLost {} => says!("job finished but its interrupt never arrived"),
        IrqStuck {} => says!("the interrupt line is stuck"),
        IrqWrongLine { spi } => says!("wrong line, SPI {spi} "),
        MacStuck { row, col } => says!("MAC row {row}, column {col}"),
        TransposeIgnored {} => says!("ignores transposition"),
        UnsignedOperands { operand } => {
            says!("takes {} as unsigned"(pick(operand, &["A", "B", "both operands"])))
        }
        SymmetricOperands {} => says!("takes -128 for -127"),
        Wrapping {} => says!("sums wrap where they should saturate"),
        ImmediateSwapped {} => says!("bytes of the immediate are swapped"),
        WrongRounding { .. } => says!("the vector unit rounds {part}"),
        ZeroPointWraps {} => says!("wraps", "zero point"),
        SError {} => says!("SError", "npu@"),
        BusHang {} | BlindRegister { .. } | BlindDma { .. } => says!(),
    }
}
