//! What the build for a small SRAM gives up. `config.rs` says what each item means.

use alloc::vec::Vec;

use firstlight_memtest::Memory;
use firstlight_platform::{Board, Claim, Device};
use firstlight_uarts::Choice;

pub(crate) const HAS_LOADER: bool = false;
pub(crate) const SHELL: bool = false;
pub(crate) const OTHER_CORES: bool = false;
/// The heap has room to name only a few.
pub(crate) const MAX_OTHER_CORES: usize = 3;
/// It takes two or three pages, which a chip with one device in each role need not give up.
pub(crate) const SEVERAL_DEVICES: bool = cfg!(feature = "several-devices");
pub(crate) const PMU_INTERRUPT: bool = false;
/// Plain volatile accesses take less code.
pub(crate) const MAY_BE_A_GUEST: bool = false;
/// All but the image is Device memory, for good.
pub(crate) const CACHED_DRAM: bool = false;
pub(crate) const DMA_RANGES: bool = false;
pub(crate) const STOPS_ANY_DMA: bool = false;
pub(crate) const WATCHDOG_GATES: bool = false;
pub(crate) const FULL_DIAGNOSIS: bool = false;
pub(crate) const DDR_MONITORS: bool = false;
pub(crate) const LATER_TESTS: bool = false;
pub(crate) const RESUMES: bool = false;
/// The list is on the stack, and only later stages leave gaps.
pub(crate) const MAX_BUFFER_SPANS: usize = 2;
pub(crate) const TRACE_EVENTS: usize = 16;

/// There is no room for Linux's rules. `firstlight image` has put what they give in `/memreserve/`.
pub(crate) fn reserved_memory(board: &Board<'static>) -> Vec<Claim<'static>> {
    board.memory_reservation_block().collect()
}

/// Only `stdout-path` and `serial0` are read.
pub(crate) fn console_node(board: &Board<'static>) -> Option<Device<'static>> {
    board.stdout().ok()
}

/// The option is taken as it is written.
pub(crate) fn console_uart(
    option: Option<Choice>,
    board: Option<&Board<'static>>,
) -> Option<Choice> {
    option.or_else(|| Choice::from_stdout(board?).ok())
}

/// Nothing is in DRAM yet, so there is nothing to restore.
pub(crate) fn restoring(memory: &mut impl Memory) -> impl Memory {
    memory
}
