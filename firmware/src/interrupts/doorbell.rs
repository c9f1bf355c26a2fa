//! A software-generated interrupt that wakes a parked core. In WFI a core draws less than in WFE, and
//! an emulator spends no time on it. The core never takes the interrupt.

use aarch64_cpu::asm::wfi;

use crate::outcome::Result;
use crate::time::{Duration, wait_until};

/// Secure firmware leaves SGIs 0 to 7 to the Non-secure state.
pub(crate) const SGI: u32 = 0;

/// One core's doorbell. All but `ring` run on that core, with interrupts masked.
pub(crate) trait Doorbell: Send + Sync {
    /// Sets up the core's part of the GIC, and leaves it not listening.
    fn install(&self) -> Result<()>;
    /// Raises the SGI.
    fn ring(&self);
    /// Lets the SGI end WFI, or keeps it from disturbing the core's work.
    fn listen(&self, on: bool);
    /// Clears the pending interrupt, and returns whether that was the SGI.
    fn answer(&self) -> bool;
}

impl dyn Doorbell {
    /// Installs it, and rings it once: a core that counted on a dead one would never wake.
    pub(crate) fn works(&self) -> bool {
        self.install().is_ok() && {
            self.listen(true);
            self.ring();
            let came = wait_until(Duration::from_millis(10), || self.answer());
            self.listen(false);
            came
        }
    }

    /// Sleeps until it rings, or has rung.
    pub(crate) fn wait(&self) {
        self.listen(true);
        wfi();
        self.answer();
        self.listen(false);
    }
}
