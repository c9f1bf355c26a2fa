//! On first silicon: sets up the UART and prints on it, before the MMU is on.

use firstlight_boot::{Handover, layout};
use firstlight_platform::{Board, EarlyWrite};
use firstlight_protocol::options::Options;
use firstlight_uarts::{Choice, NoRate, Rate};

use crate::console::{self, note};
use crate::harness::uart;
use crate::memory::cpu_address;

/// Whatever is wrong with the tree or the options is left for `main` to report.
pub(crate) fn print(handover: Handover) {
    let Ok(board) = Board::parse(handover.device_tree) else { return };
    for EarlyWrite { address, value } in board.early_writes().into_iter().flatten() {
        let register = core::ptr::with_exposed_provenance_mut::<u32>(cpu_address(address));
        // SAFETY: the device tree says that the chip needs this, and the address is aligned.
        unsafe { register.write_volatile(value) };
        // The next write may be to a block that this one switches on.
        aarch64_cpu::asm::barrier::dsb(aarch64_cpu::asm::barrier::SY);
    }
    let (options, _) = Options::parse([layout::built_in_options(), board.bootargs()]);
    let chosen = options.console.and_then(|text| Choice::from_option(text).ok());
    let Some(uart) = uart::open(chosen, Some(board)) else { return };
    // The tree's clock is that of the tree's console.
    let rate = chosen.map_or_else(|| Rate::from_tree(&board), |_| Err(NoRate::Option));
    let rate = rate.and_then(|rate| uart.set_rate(rate).map(|()| rate));

    console::begin_ahead();
    let (start, end) = (layout::image().start, handover.device_tree.as_ptr_range().end.addr());
    note(format_args!("first silicon: running in {start:#x}-{end:#x}, with the MMU still off"));
    match rate {
        Ok(rate) => note(format_args!("the UART is set to {rate}")),
        Err(why) => note(format_args!("the UART is left as it was: {why}")),
    }
}
