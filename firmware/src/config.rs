//! What the ordinary build has. `config/first_silicon.rs` takes this file's place in the build for a
//! small SRAM.

use alloc::vec::Vec;

use firstlight_memtest::{Memory, Restoring};
use firstlight_platform::{Board, Claim, Device};
use firstlight_uarts::Choice;

/// Whether a loader ran first. It has then set up the UART, and may have left dirty cache lines, and
/// data of its own in DRAM.
pub(crate) const HAS_LOADER: bool = true;
/// Whether the bench shell is there.
pub(crate) const SHELL: bool = true;
/// Whether the other cores are started.
pub(crate) const OTHER_CORES: bool = true;
/// How many of them are listed.
pub(crate) const MAX_OTHER_CORES: usize = usize::MAX;
/// Whether every device of a role is tested, and not only the first.
pub(crate) const SEVERAL_DEVICES: bool = true;
/// Whether the PMU's overflow interrupt is taken.
pub(crate) const PMU_INTERRUPT: bool = true;
/// Whether a hypervisor may be emulating the GIC.
pub(crate) const MAY_BE_A_GUEST: bool = true;
/// Whether DRAM can be mapped with the caches, as well as without.
pub(crate) const CACHED_DRAM: bool = true;
/// Whether buffers are placed where the accelerator's `dma-ranges` reach.
pub(crate) const DMA_RANGES: bool = true;
/// Whether the harness can stop the DMA of any device. If not, it only withholds the buffers.
pub(crate) const STOPS_ANY_DMA: bool = true;
/// Whether a DesignWare watchdog's clock gate is looked at before the watchdog is.
pub(crate) const WATCHDOG_GATES: bool = true;
/// Whether a failure in a memory or in registers is followed by the full diagnosis, and the drivers of
/// our own chip test their registers.
pub(crate) const FULL_DIAGNOSIS: bool = true;
/// Whether a DDR controller's ECC and the rate of its channel are used.
pub(crate) const DDR_MONITORS: bool = true;
/// Whether there are other tests that soak than `ddr.cells`, or any that only some boards have.
pub(crate) const LATER_TESTS: bool = true;
/// Whether a run can start a watchdog and carry on after a hang, and resets the board on request.
pub(crate) const RESUMES: bool = true;
/// In how many separate places a test may have buffers.
pub(crate) const MAX_BUFFER_SPANS: usize = 96;
/// How many of a test's latest events the trace keeps.
pub(crate) const TRACE_EVENTS: usize = 64;

/// The memory that the device tree keeps from tests.
pub(crate) fn reserved_memory(board: &Board<'static>) -> Vec<Claim<'static>> {
    board.claims()
}

/// The node that the device tree names as the console.
pub(crate) fn console_node(board: &Board<'static>) -> Option<Device<'static>> {
    board.console().ok()
}

/// The console's UART, if it has a built-in driver: the one of the `console` option, or else the
/// device tree's.
pub(crate) fn console_uart(
    option: Option<Choice>,
    board: Option<&Board<'static>>,
) -> Option<Choice> {
    match option {
        Some(uart) => Some(board.map_or(uart, |board| uart.on(board))),
        None => Choice::from_tree(board?).ok(),
    }
}

/// Wraps memory for a probe, after which every word is as it was. A mirror may lead to a loader's data.
pub(crate) fn restoring(memory: &mut impl Memory) -> impl Memory {
    Restoring::new(memory)
}
