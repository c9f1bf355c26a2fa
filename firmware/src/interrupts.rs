//! Interrupts on the boot core, through a GICv2 or a GICv3.

pub(crate) mod doorbell;
mod gicv2;
mod gicv3;
mod register;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering};

use firstlight_boot::without_interrupts;
use firstlight_platform::{Gic, Interrupt};
use spin::mutex::SpinMutex;

use self::doorbell::Doorbell;
use crate::cause::harness::{GicUnusable, InterruptTimeout, IntidUnavailable};
use crate::outcome::Result;
use crate::time::{Duration, Instant, alarm, keep_alive};

/// The INTID of SPI 0.
pub const FIRST_SHARED: u32 = 32;
/// INTIDs from here up are not interrupts.
const SPECIAL: u32 = 1020;
/// A priority that the Non-secure state can set, and that an open mask lets through.
const PRIORITY: u8 = 0xa0;
/// How long the GIC may take to carry out a write.
const WRITE_TIMEOUT: Duration = Duration::from_millis(100);
/// How long a sleeper may leave the watchdogs unfed.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

trait Controller: Send {
    /// Routes an interrupt to this core, and enables it, neither pending nor active from before.
    fn enable(&mut self, interrupt: Interrupt) -> Result<()>;
    fn disable(&mut self, id: u32);
    /// Whether a shared interrupt is pending, enabled or not.
    fn is_pending(&self, id: u32) -> bool;
    /// Acknowledges the pending interrupt, has `handle` quieten it, and ends it.
    fn take(&mut self, handle: &mut dyn FnMut(&mut dyn Controller, u32));
    /// A way to wake another core, for that core to install.
    fn doorbell(&self, affinity: u64) -> Option<Box<dyn Doorbell>>;
}

fn not_enabled(id: u32) -> Box<dyn core::error::Error> {
    IntidUnavailable { intid: id }.into()
}

static CONTROLLER: SpinMutex<Option<Box<dyn Controller>>> = SpinMutex::new(None);
/// A bit for each INTID that the core has taken since someone began to listen for it.
static ARRIVED: [AtomicU32; SPECIAL.div_ceil(32) as usize] = [const { AtomicU32::new(0) }; _];

fn with_controller<T>(work: impl FnOnce(&mut dyn Controller) -> T) -> Option<T> {
    without_interrupts(|| Some(work(CONTROLLER.try_lock()?.as_deref_mut()?)))
}

/// Sets up the GIC with every interrupt off. In the `secure` state, it uses a Secure group.
pub(crate) fn initialise(gic: Gic, secure: bool) -> Result<()> {
    let controller: Box<dyn Controller> = match gic {
        Gic::V2 { distributor, cpu_interface } => {
            Box::new(gicv2::GicV2::new(&distributor, &cpu_interface, secure)?)
        }
        Gic::V3 { distributor, redistributors } => {
            Box::new(gicv3::GicV3::new(&distributor, redistributors, secure)?)
        }
    };
    without_interrupts(|| *CONTROLLER.lock() = Some(controller));
    Ok(())
}

/// Routes an interrupt to this core, and enables it.
pub(crate) fn enable(interrupt: Interrupt) -> Result<()> {
    with_controller(|controller| controller.enable(interrupt))
        .ok_or(GicUnusable { reason: "the GIC could not be set up" })?
}

/// A way to wake the core with this affinity, if the GIC has been set up.
pub(crate) fn doorbell(affinity: u64) -> Option<Box<dyn Doorbell>> {
    with_controller(|controller| controller.doorbell(affinity))?
}

/// Takes an IRQ, and offers its INTID to `handler`. One that this declines is for a [`Listener`].
pub(crate) fn handle(handler: impl Fn(u32) -> bool) {
    with_controller(|controller| {
        controller.take(&mut |controller, id| {
            // A level would come straight back, so it stays off until someone listens again.
            if !handler(id) {
                controller.disable(id);
                defmt::println!("interrupt: INTID {=u32}", id);
                ARRIVED[id as usize / 32].fetch_or(1 << (id % 32), Ordering::Relaxed);
            }
        });
    });
}

/// The shared interrupts that are pending, whether they are enabled or not.
pub fn pending() -> Vec<u32> {
    with_controller(|gic| (FIRST_SHARED..SPECIAL).filter(|&id| gic.is_pending(id)).collect())
        .unwrap_or_default()
}

/// Waits for one interrupt. The line is enabled until it has come once, or this is dropped.
///
/// ```no_run
/// use firstlight_firmware::hal::prelude::*;
/// use firstlight_firmware::prelude::*;
///
/// fn idle_is_quiet(t: &Context<'_>) -> Outcome {
///     let line = t.board().interrupt(t.engine_node()?, 0).ok_or("it has no interrupt")?;
///     let listener = Listener::new(line)?;
///     // A driver would start its job here. Listening comes first, or an edge could be missed.
///     let waited = listener.wait(Duration::from_millis(1));
///     ensure!(waited.is_err(), "the accelerator interrupts while it is idle");
///     Ok(())
/// }
/// ```
pub struct Listener(u32);

impl Listener {
    /// Starts listening.
    pub fn new(interrupt: Interrupt) -> Result<Self> {
        ARRIVED[interrupt.id as usize / 32]
            .fetch_and(!(1 << (interrupt.id % 32)), Ordering::Relaxed);
        enable(interrupt)?;
        Ok(Self(interrupt.id))
    }

    /// Whether the line stays low for a moment, while nothing listens to it.
    #[cfg(not(feature = "first-silicon"))]
    pub(crate) fn is_quiet(interrupt: Interrupt) -> Result<bool> {
        const MOMENT: Duration = Duration::from_micros(20);
        // A posted write may be what lowers the line.
        crate::time::sleep(MOMENT);
        let listener = Self::new(interrupt)?;
        Ok(!crate::time::wait_until(MOMENT, || listener.has_arrived()))
    }

    /// Whether the core has taken the interrupt.
    pub fn has_arrived(&self) -> bool {
        ARRIVED[self.0 as usize / 32].load(Ordering::Relaxed) >> (self.0 % 32) & 1 != 0
    }

    /// Sleeps until the core has taken the interrupt. The error names one that did not come in time.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.sleep_until(Instant::deadline(timeout));
        let (id, micros) = (self.0, crate::time::micros(crate::time::stretched(timeout)));
        crate::ensure!(self.has_arrived(), InterruptTimeout { intid: id, waited_us: micros });
        Ok(())
    }

    /// Sleeps until the core has taken the interrupt, or until `deadline`.
    pub fn sleep_until(&self, deadline: Instant) {
        while !self.has_arrived() && Instant::now() < deadline {
            keep_alive();
            // Masked, so that it cannot be taken between the look and the sleep.
            without_interrupts(|| {
                if !self.has_arrived() {
                    alarm::sleep_until(deadline.min(Instant::after(LONGEST_SLEEP)));
                }
            });
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        with_controller(|controller| controller.disable(self.0));
    }
}
