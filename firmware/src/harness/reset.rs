//! After a run: resets the board when the host asks for that, as `--boots` does.

use firstlight_boot::recovery::catch;
use firstlight_platform::{Board, Conduit};
use firstlight_protocol::RESET_REQUEST;
use smccc::{Hvc, Smc, psci};

use super::watchdog;
use crate::console;
use crate::time::{Duration, wait_until};

/// Waits for the request, and feeds the watchdogs meanwhile. It returns only if the timer was not started.
pub(crate) fn serve(board: Board<'static>, entry_level: u8) {
    let mut typed = [0; RESET_REQUEST.len()];
    let mut is_requested = || {
        console::key().is_some_and(|key| {
            typed.rotate_left(1);
            typed[RESET_REQUEST.len() - 1] = key;
            typed == RESET_REQUEST
        })
    };
    while wait_until(Duration::MAX, &mut is_requested) {
        // At EL3 there is no firmware above this one to call.
        let conduit = board.psci().filter(|_| entry_level < 3);
        let by_psci = || match conduit? {
            Conduit::Smc => psci::system_reset::<Smc>().ok(),
            Conduit::Hvc => psci::system_reset::<Hvc>().ok(),
        };
        // SAFETY: the call holds nothing that an abort could leave half changed.
        let _ = unsafe { catch(by_psci) };
        watchdog::reset_board(board);
        console::note("the board cannot reset itself: it has neither PSCI nor a known watchdog");
    }
}
