//! What a local serial port and a connection to a console server have in common.

use std::io;
use std::time::Duration;

pub(super) const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// A way to a board's UART.
pub(super) trait Wire {
    /// The next bytes from the board. There may be none, or an error of timing out, before the time is up.
    fn receive(&mut self, max_wait: Duration) -> io::Result<Vec<u8>>;
    fn send(&mut self, bytes: &[u8]) -> io::Result<()>;
    /// What was buffered before it was opened arrives without a pause this long.
    fn backlog_pause(&self) -> Duration;
}

/// Whether an error of [`Wire::receive`] only means that nothing has come.
pub(super) fn is_timeout(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    matches!(error.kind(), TimedOut | WouldBlock | Interrupted)
}
