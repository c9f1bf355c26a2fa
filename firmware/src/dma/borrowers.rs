//! Which devices the running test has lent buffers to, so that the harness can stop their DMA. The
//! record is in statics, since a loan may be leaked, or lost with the stack in an abort.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use firstlight_platform::Device;

/// The most devices that one test may lend buffers to.
const MAX_DEVICES: usize = 16;

/// The devices, by [`id`], and then zeros.
static DEVICES: [AtomicUsize; MAX_DEVICES] = [const { AtomicUsize::new(0) }; _];
/// How many loans for writing have not ended.
static OPEN_OUTPUTS: AtomicUsize = AtomicUsize::new(0);

/// Where the node's name is in the device tree.
fn id(device: &Device<'_>) -> usize {
    device.name().as_ptr().addr()
}

pub(super) fn add(device: &Device<'_>) {
    let slot = DEVICES.iter().find(|slot| [id(device), 0].contains(&slot.load(Relaxed)));
    slot.expect("a test lends buffers to at most 16 devices").store(id(device), Relaxed);
}

pub(super) fn open_output() {
    OPEN_OUTPUTS.fetch_add(1, Relaxed);
}

pub(super) fn close_output() {
    OPEN_OUTPUTS.fetch_sub(1, Relaxed);
}

/// Whether this device has been given a buffer's address.
pub(crate) fn include(device: &Device<'_>) -> bool {
    DEVICES.iter().any(|slot| slot.load(Relaxed) == id(device))
}

/// Whether a device may still be writing to a buffer.
pub(crate) fn any_output_is_open() -> bool {
    OPEN_OUTPUTS.load(Relaxed) != 0
}

/// Begins the record of another test.
pub(crate) fn clear() {
    DEVICES.iter().chain([&OPEN_OUTPUTS]).for_each(|word| word.store(0, Relaxed));
}
