//! The entry point, which puts the layers together: from the boot code's handover to the options and
//! the console, and then a run or the shell.

mod first_line;
#[cfg(not(feature = "first-silicon"))]
mod uefi;

use firstlight_boot::{Handover, Hooks, Interrupted, layout, park};
use firstlight_platform::Board;
use firstlight_protocol::options::Options;
use firstlight_uarts::Choice;
use qemu_exit::QEMUExit;

use crate::harness::{Suite, bail_out, refuse, reset, uart, watchdog};
use crate::pmu::{overflow, stop_after};
use crate::time::{Duration, alarm, wait_until};
use crate::{config, console, cores, interrupts, shell, stages};

firstlight_boot::hooks!(Hooks {
    #[cfg(not(feature = "first-silicon"))]
    efi_main: uefi::main,
    before_mmu: if config::HAS_LOADER { None } else { Some(first_line::print) },
    main,
    other_core: cores::serve,
    irq,
    supervisor_call: stages::supervisor_call,
    fatal: |abort| _ = bail_out(format_args!("outside any test: {abort}")),
});

fn main(handover: Handover) -> ! {
    let board = Board::parse(handover.device_tree);
    let bootargs = board.as_ref().map_or("", Board::bootargs);
    let (options, bad_option) = Options::parse([layout::built_in_options(), bootargs]);
    let chosen = options.console.map(Choice::from_option).transpose();
    if uart::open(chosen.unwrap_or_default(), board.as_ref().ok().copied()).is_none() {
        // There is nowhere to say so.
        park()
    }
    let status = match (board, bad_option, chosen) {
        (_, Some(why), _) => refuse(why),
        (_, _, Err(why)) => refuse(why),
        (Err(why), ..) => {
            console::begin();
            bail_out(format_args!("x0 has to point to the board's device tree: {why}"))
        }
        _ if options.shell && !config::SHELL => {
            refuse("a first-silicon build has no room for the shell")
        }
        (Ok(board), ..) => {
            let mut suite = Suite::new(board, handover, &stages::SPECIAL_TESTS);
            if options.shell && config::SHELL {
                shell::run(&mut suite, &options)
            } else {
                suite.run(&options)
            }
        }
    };
    if options.semihosting {
        qemu_exit::AArch64::new().exit(status.into());
    }
    if config::RESUMES
        && let Ok(board) = board
    {
        reset::serve(board, handover.entry_level);
    }
    while watchdog::any_running() {
        // Waiting feeds it. A reset would start the run again, and again.
        let _ = wait_until(Duration::MAX, || false);
    }
    park()
}

fn irq(at: Interrupted) {
    interrupts::handle(|id| alarm::handle(id) || overflow::handle(id, at));
    // These do not return, so they come after the GIC has been told that the interrupt is over.
    stop_after::abort_if_reached();
    alarm::abort_if_overrun(at.pc);
}
