//! Causes that any test can have: exceptions, overruns, silent devices and a wrong device tree.

use core::fmt::{self, Display};

use super::{Describe, Writer};

/// An address of code.
#[derive(Clone, Copy)]
pub struct CodeAddress {
    /// Where it is in this boot.
    pub address: usize,
    /// Where the ELF file has it, if it is in the image.
    pub offset: Option<usize>,
}

impl Display for CodeAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.address)?;
        self.offset.map_or(Ok(()), |offset| write!(f, " (image+{offset:#x})"))
    }
}

/// The value is the offset where there is one, since that is the same on every board.
impl Describe for CodeAddress {
    fn describe(&self, writer: &mut Writer<'_>) {
        let base = if self.offset.is_some() { "image+" } else { "" };
        let number = self.offset.unwrap_or(self.address);
        writer.value(format_args!("{base}{number:#x}"), format_args!("{self}"));
    }
}

choices! {
    /// The state of the power domain of a device that does not answer.
    Domain {
        Unsettled unsettled "its power domain is off, or has not settled",
        Isolated isolated "its power domain is still isolated",
        InReset in_reset "its power domain is in reset",
        LostClock lost_clock "its power domain is running",
        Running running "its power domain is running, so it is absent, unclocked or not initialised, or the device tree is wrong",
        Unknown unknown "it is absent, unpowered, unclocked or in reset, or the device tree is wrong",
    }
}

built_in! {
    OnDevice<'a> { {device: &'a str} ": " {cause: &'a dyn Describe} }
    OnCore<'a> { "core " {core: usize} ": " {cause: &'a dyn Describe} }
    InPass<'a> { {cause: &'a dyn Describe} " (pass " {pass: u32} ")" }
    AtWriteBack<'a> { "when its buffers left the cache: " {cause: &'a dyn Describe} }
    FaultAddress { "FAR " {far: u64 as hex} ", " }
    ExceptionState<'a> {
        {syndrome: &'a dyn Display as prose} ", ESR " {esr: u64 as hex} ", " {far: Option<FaultAddress>}
        "PC " {pc: CodeAddress} ", LR " {lr: CodeAddress}
    }

    Unclassified<'a> (unknown, unclassified) { {text: &'a dyn Display as prose} }
    Panic<'a> (test, panic) { {message: &'a str as prose} }
    Overrun (test, overrun) { "overrun: still running at its time limit, PC " {pc: CodeAddress} }
    Hang (test, hang) { "it did not end: the board hung, or was reset, while it ran" }
    FailedEarlier (test, failed_earlier) { "it failed before the board was reset" }
    StoppedOnRequest<'a> (test, stopped) { {place: &'a dyn Display as prose} }
    StackOverflow<'a> (test, stack_overflow) { "stack overflow: " {state: &'a ExceptionState<'a>} }
    Exception<'a> (core, exception) { {state: &'a ExceptionState<'a>} }
    UnexpectedFiq (core, unexpected_fiq) { "unexpected FIQ, PC " {pc: CodeAddress} }
    BusError<'a> (bus, error) { {state: &'a ExceptionState<'a>} }
    SError<'a> (bus, serror) { {state: &'a ExceptionState<'a>} }
    DeviceSError<'a> (device, serror) {
        "the SError came after the test took the driver of " {device: &'a str}
    }
    DeviceSilent<'a> (device, no_answer) {
        {device: &'a str} " does not answer at " {address: u64 as hex} ": " {domain: Domain}
    }
    #[derive(Clone, Copy)]
    Wait (register, timeout) {
        {register: &'static str} " at " {address: usize as hex} " read " {read: u32 as hex} " after "
        {waited_us: u64} " us, expected " {expected: u32 as hex} " under mask " {mask: u32 as hex}
    }
    InterruptTimeout (interrupt, timeout) { "INTID " {intid: u32} " had not come after " {waited_us: u64} " us" }
    GicUnusable<'a> (gic, unusable) { {reason: &'a str as prose} }
    IntidUnavailable (gic, intid_unavailable) {
        "the GIC does not let INTID " {intid: u32} " be enabled: it is absent, or Secure"
    }
    TimerSilent (timer, no_interrupt) { "the virtual timer's interrupt, INTID " {intid: u32} ", never came" }
    DriverInUse<'a> (test, misuse) { "the driver of " {device: &'a str} " is already in use" }
    DramInUse (test, misuse) { "a test can have either buffers in DRAM or all of it, not both" }
    DmaOutsideBuffer (dma, outside_buffer) {
        "DMA wrote outside its buffer at " {buffer: usize as hex} ": " {value: u8 as hex2} " at " {address: usize as hex}
    }
    OutputUntouched (dma, output_untouched) {
        "the job reported success, but its output at " {buffer: usize as hex} " is untouched"
    }
    DmaStillBusy<'a> (dma, not_stopped) { {device: &'a str} " is still busy after its driver has stopped it" }
    DmaNotStopped<'a> (dma, not_stopped) { "DMA could not be stopped: " {cause: &'a dyn Describe} }
    Corrupted<'a> (image, corrupted) {
        {what: &'a str as prose} " at " {start: usize as hex} "-" {end: usize as hex}
        " has changed: its CRC-32 was " {expected: u32 as hex8} ", and is " {crc: u32 as hex8}
    }
    BadNode<'a> (device_tree, bad_node) {
        "the device tree's " {node: &'a str} " has no usable " {property: &'a str}
    }
    MisalignedRegisters (device_tree, misaligned_registers) {
        "the registers at " {address: usize as hex} " are misaligned"
    }
    NullRegisters (device_tree, null_registers) { "registers at address 0 cannot be used" }
    OutOfDmaRange (device_tree, out_of_dma_range) {
        "the device tree's dma-ranges does not reach the " {bytes: usize} " bytes at " {address: u64 as hex}
    }
}

impl Describe for &ExceptionState<'_> {
    fn describe(&self, writer: &mut Writer<'_>) {
        (*self).describe(writer);
    }
}
