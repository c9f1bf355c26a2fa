//! Causes in an accelerator's registers, memories, DMA, engines, interrupt and extensions.

use core::fmt::Display;

use super::Describe;
use super::ddr::WrongWord;
use super::harness::Wait;

choices! {
    /// One of the NPU's engines.
    Engine { Load load "Load", Matrix matrix "Matrix", Vector vector "Vector", Store store "Store", }
    /// What else would explain a bad transfer.
    Alternative { Cache cache_maintenance ", or cache maintenance was missed", }
    /// Whether an engine had an instruction in a job.
    Work { Busy busy "has worked", Idle idle "had no work", }
    /// A program that the NPU has to refuse.
    BadProgram {
        StorePastRegion store_past_region "a store past the end of its region",
        StoreToReadOnly store_to_read_only "a store to a region that is not writable",
        LoadPastSram load_past_sram "a load past the end of SRAM",
        PaddedStore padded_store "a store with padding",
        UnknownOpcode unknown_opcode "an unknown opcode",
        EventReused event_reused "an event that is signalled twice",
        Deadlock deadlock "a wait for an event that never comes",
        Race race "a race between two engines",
    }
}

built_in! {
    Dma { "the " {engine: Engine} " engine's DMA" }
    Overdue { "the job did not finish in " {limit_us: u64} " us" }
    Aftermath<'a> { "STATUS read " {status: u32 as hex} "; " {recovery: &'a dyn Display as prose} }
    InVector<'a> { {extension: &'a str} ", vector '" {vector: &'a str} "': " {cause: &'a dyn Describe} }
    ForClient<'a> { "client " {client: &'a dyn Display} ": " {cause: &'a dyn Describe} }

    WrongId (npu, wrong_id) { "ID reads " {read: u32 as hex8} ", expected " {expected: u32 as hex8} }
    WrongVersion (npu, wrong_version) {
        "the NPU follows HSI " {major: u32} "." {minor: u32} ", and this firmware knows only major version "
        {expected: u32}
    }
    WrongGeometry<'a> (npu, wrong_geometry) { {register: &'a str} " reads " {read: u32} ", expected at least " {expected: u32} }
    BadGeometry<'a> (npu, bad_geometry) {
        {register: &'a str} " reads " {read: u32} ", which is no power of two from " {min: u32} " to " {max: u32}
    }
    MemoryPastWindow<'a> (npu, bad_geometry) {
        {register: &'a str} " reads " {read: u32} ", and the device tree's reg has only " {window_bytes: u64} " bytes for it"
    }
    ArrayTooSlow (npu, overstated_geometry) {
        "the array is smaller than GEOMETRY says, or its counter is wrong: " {macs: u64} " MACs took " {cycles: u64}
        " cycles, and need " {expected: u64}
    }
    WrongClock (npu, wrong_clock) {
        "the NPU runs at " {hz: u64} " Hz, and is given " {expected_hz: u64} " Hz: its clock tree is wrong"
    }
    ClockMisstated (npu, clock_misstated) { "CLOCK_HZ reads " {stated_hz: u64} ", and the NPU runs at " {hz: u64} " Hz" }
    BadIccm (npu_iccm, wrong_read) { "ICCM: " {word: WrongWord} " (" {count: u64} " wrong reads)" }
    BadSram (npu_sram, wrong_read) {
        "SRAM bank " {bank: u64} ": " {word: WrongWord} " (" {count: u64} " wrong reads in all)"
    }

    DmaSwaps (dma, swaps_bytes) { {dma: Dma} " swaps the bytes in each group of " {group: usize} }
    DmaMovedNothing (dma, moved_nothing) { {dma: Dma} " moved nothing" {or: Option<Alternative>} }
    DmaDropsBurst (dma, drops_last_burst) {
        {dma: Dma} " drops its last burst: the final " {bytes: usize} " bytes did not arrive"
    }
    DmaLeavesGaps (dma, leaves_gaps) {
        {dma: Dma} " left out " {bytes: usize} " bytes, from byte " {first: usize} " on" {or: Option<Alternative>}
    }
    DmaCorrupts (dma, corrupts) {
        {dma: Dma} " changed " {bytes: usize} " bytes, the first at byte " {first: usize} ": sent "
        {sent: u8 as hex2} ", got " {got: u8 as hex2} {or: Option<Alternative>}
    }
    DmaWrongBuffer<'a> (dma, loses_address_bit) {
        {dma: Dma} " loses address bit " {bit: u32} ": it " {access: &'a str as prose} " the buffer that is without it"
    }
    DmaBusError (dma, loses_address_bit) {
        {dma: Dma} " loses address bit " {bit: u32} ": a bus error at " {address: u64 as hex}
    }
    DmaNoBursts (dma, no_bursts) {
        {dma: Dma} " does not burst, or its counter is wrong: " {bytes: usize} " bytes held the bus for "
        {cycles: u64} " cycles, and need " {expected: u64}
    }
    DmaIgnoresPad (dma, ignores_pad) { {dma: Dma} " pads with 0, and not with the pad value " {pad: u8 as hex} }
    DmaOutsideOutput (dma, outside_buffer) {
        "DMA wrote outside output " {output: usize} ", of " {bytes: usize} " bytes: " {value: u8 as hex2}
        " at byte " {offset: isize}
    }
    InputNotCleaned (cache, input_not_cleaned) {
        "stale data: the NPU loaded what DRAM held before the CPU's writes, so the input was not cleaned from the cache"
    }
    OutputNotCleaned (cache, output_not_cleaned) {
        "stale data: poison replaced the result until no line was dirty, so the output was not cleaned before \
         the job, or stores fail only sometimes"
    }
    OutputNotInvalidated (cache, output_not_invalidated) {
        "stale data: the result was in DRAM, and the CPU read poison, so the output was not invalidated after the job"
    }

    EventEarly (npu_engine, event_early) {
        "the " {engine: Engine} " engine's event fires early, or a counter is wrong: " {timing: EventTiming}
    }
    EventLate (npu_engine, event_late) {
        "the " {engine: Engine} " engine's event fires late, or a counter is wrong: " {timing: EventTiming}
    }
    EventTiming { "it finished in cycle " {finished: u64} ", and the " {follower: Engine} " engine began in cycle " {began: u64} }
    CounterWrong<'a> (npu_counter, wrong) {
        "the counter " {counter: &'a str} " reads " {read: u64} ", expected " {expected: u64}
    }
    CyclesNotLongest<'a> (npu_counter, wrong) {
        "the counter " {counter: &'a str} " reads " {read: u64}
        ", or an engine's is wrong: the last to finish counted " {expected: u64}
    }
    CyclesNotBusy<'a> (npu_counter, wrong) {
        "the counter " {counter: &'a str} " reads " {read: u64} ", and the Matrix engine's BUSY_CYCLES " {expected: u64}
    }
    EngineCountersWrong (npu_counter, wrong_for_engine) {
        "a counter of the " {engine: Engine} " engine is wrong: they read [" {busy: u64} ", " {dma_stall: u64} ", "
        {bank_stall: u64} ", " {sync_stall: u64} "], and it " {work: Work}
    }
    SaturationsWrong (npu_counter, wrong_saturations) {
        {expected: u64} " sums saturate, but SATURATIONS reads " {read: u64} " and STATUS.SATURATED is " {flag: bool}
    }
    NotRefused (npu_checks, not_refused) { {program: BadProgram} " was not refused" }
    WrongFaultRegister<'a> (npu_checks, wrong_report) {
        "after " {program: BadProgram} ", " {register: &'a str} " reads " {read: u64 as hex} ", expected "
        {expected: u64 as hex} ": " {refusal: &'a dyn Display as prose}
    }
    NoHalt (npu_debug, no_halt) { "a breakpoint or a step did not halt the job: " {wait: Wait} }
    WrongHaltInterrupt (npu_debug, wrong_irq_status) { "the job has halted, and IRQ_STATUS reads " {read: u32 as hex} }
    WrongHaltState (npu_debug, wrong_engine_state) {
        "at a halt, the " {engine: Engine} " engine's INDEX and WAITING read (" {index: u32} ", " {waiting: u32}
        "), expected (" {expected_index: u32} ", " {expected_waiting: u32} ")"
    }
    NotStopped (npu_debug, not_stopped) { "the job was stopped, and STATUS reads " {status: u32 as hex} }

    Raised<'a> { "INTID " {intid: u32} " is raised " {when: &'a str as prose} ", and IRQ_STATUS reads " {irq_status: u32 as hex} }
    InterruptStuck<'a> (npu_interrupt, line_stuck) { "the interrupt line is stuck: " {raised: Raised<'a>} }
    IrqStatusStuck<'a> (npu_interrupt, status_stuck) { "IRQ_STATUS is stuck: " {raised: Raised<'a>} }
    Intid { "INTID " {intid: u32} ", " }
    InterruptLost (npu_interrupt, lost) {
        "job finished but its interrupt never arrived: " {intid: Option<Intid>} "IRQ_STATUS " {irq_status: u32 as hex}
    }
    InterruptOnWrongLine (npu_interrupt, wrong_line) {
        "the interrupt is on the wrong line, SPI " {spi: u32} " (INTID " {wrong_intid: u32} "): " {lost: InterruptLost}
    }
    InterruptUnavailable<'a> (npu_interrupt, unavailable) {
        "the job cannot be interrupt-driven: " {reason: &'a str as prose}
    }

    ProgramTooLong (npu_job, too_large) { "a program of " {instructions: usize} " instructions does not fit ICCM, which holds " {holds: usize} }
    ProgramNeedsSram<'a> (npu_job, too_large) {
        "instruction " {instruction: usize} " (" {mnemonic: &'a str} ") needs " {needs: u64} " bytes of SRAM, and the NPU has "
        {has: u32}
    }
    ProgramNeedsVersion<'a> (npu_job, too_new) {
        "instruction " {instruction: usize} " (" {mnemonic: &'a str} ") needs HSI 1." {needs: u32} ", and the NPU has 1." {has: u32}
    }
    BufferTooLong (npu_job, too_large) { "a buffer of " {bytes: usize} " bytes does not fit a region" }
    TooManyBuffers (npu_job, too_large) { {buffers: usize} " buffers do not fit " {regions: usize} " regions" }
    JobFault<'a> (npu_job, fault) {
        "NPU fault " {code: u32} " (" {meaning: &'a dyn Display as prose} ") at instruction " {instruction: u32}
        ", address " {address: u64 as hex}
    }
    JobHazard (npu_job, hazard) {
        "instructions " {instruction: u32} " and " {other: u32} " both use " {address: u64 as hex}
        ", and no event orders them: a wait is missing"
    }
    JobTimeout<'a> (npu_job, timeout) { {overdue: Overdue} ": " {aftermath: Aftermath<'a>} }
    EngineStuck<'a> (npu_engine, stuck) {
        {overdue: Overdue} ", the " {engine: Engine} " engine is stuck at instruction " {instruction: u32} ": "
        {aftermath: Aftermath<'a>}
    }
    JobTooSlow<'a> (npu_job, needs_more_time) {
        {overdue: Overdue} ", though the " {engine: Engine} " engine was still working, at instruction "
        {instruction: u32} ", so it needs a longer limit or the stretch option: " {aftermath: Aftermath<'a>}
    }
    JobNotRunning (npu_job, not_running) { "the job never started, or was stopped: STATUS reads " {status: u32 as hex} }
    Busy (npu, busy) {
        "the NPU still runs an earlier job, which could not be stopped: STATUS reads " {status: u32 as hex}
    }

    BadAccess (extension, bad_listing) { "extension " {slot: u8} " has the unknown access " {code: u8} }
    TooManyExtensions (extension, bad_listing) {
        "the NPU lists " {count: u32} " extensions, and has opcodes for " {max: u8}
    }
    BadName (extension, bad_listing) { "extension " {slot: u8} " has no name in [a-z0-9_]" }
    TooManyVectors<'a> (extension, bad_vectors) {
        "the vectors of " {extension: &'a str} " have " {bytes: u32} " bytes, which is too many"
    }
    DamagedVectors<'a> (extension, bad_vectors) { "the vectors of " {extension: &'a str} " are damaged" }
    VectorTooLarge (extension, bad_vectors) { "its buffers do not fit SRAM: they need " {needs: u32} " bytes, and the NPU has " {has: u32} }
    NoCpuHalf<'a> (extension, no_cpu_half) {
        {extension: &'a str} " is a hybrid, and this image has no CPU half for its UUID " {uuid: &'a dyn Display}
    }
    CpuHalfFailed<'a> (extension, cpu_half_failed) {
        "the CPU half of instruction " {instruction: u32} " failed: " {reason: &'a str as prose}
    }
    WrongTagAccepted<'a> (npu_checks, wrong_tag) {
        {extension: &'a str} " with another UUID's tag ended with code " {code: u32}
    }
    PrivilegeIgnored<'a> (npu_checks, privilege_ignored) {
        {extension: &'a str} " is privileged, and in an ordinary job it ended with code " {code: u32}
    }
    FreeOpcodeAccepted (npu_checks, free_opcode) { "the first free opcode ended with code " {code: u32} }
    WrongOutcome<'a> (extension, wrong_outcome) { "expected " {expected: &'a dyn Describe} ", got " {code: &'a dyn Describe} }
    WrongByte (extension, wrong_result) {
        "byte " {offset: isize} " of buffer " {buffer: usize} " is " {got: u8 as hex2} ", expected " {expected: u8 as hex2}
    }
    WrongRuns (extension, wrong_count) { "its counter RUNS reads " {read: u64} }
}
