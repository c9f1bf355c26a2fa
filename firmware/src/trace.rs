//! The `defmt` logger: a ring of the running test's latest events, numbered through the whole boot.

use core::fmt;

use aarch64_cpu::registers::{DAIF, Readable, Writeable};
use firstlight_boot::this_core::is_boot_core;
use firstlight_boot::{layout, without_interrupts};
use firstlight_protocol::log::Line;
use spin::mutex::SpinMutex;

use crate::config::TRACE_EVENTS as EVENTS;
use crate::console;
use crate::time::Instant;

/// The room for a frame. One that is longer is cut short, and the host says so.
const FRAME: usize = 48;

#[derive(Clone, Copy)]
struct Event {
    time: Instant,
    length: usize,
    frame: [u8; FRAME],
}

struct Ring {
    events: [Event; EVENTS],
    /// The numbers of the running test's first event, and of the next to come.
    first: usize,
    next: usize,
    /// While a frame is being written, the interrupt masks to go back to.
    open: Option<u64>,
}

// A time may look like an address in the tests' heap.
#[unsafe(link_section = ".data.unscanned")]
static RING: SpinMutex<Ring> =
    SpinMutex::new(Ring { events: [Event::BLANK; _], first: 0, next: 0, open: None });

impl Event {
    const BLANK: Self = Self { time: Instant(0), length: 0, frame: [0; _] };
}

impl Ring {
    fn newest(&mut self) -> &mut Event {
        &mut self.events[self.next % EVENTS]
    }
}

/// Only the boot core records, so the lock is never waited for.
fn with_ring<T>(work: impl FnOnce(&mut Ring) -> T) -> Option<T> {
    is_boot_core().then(|| without_interrupts(|| Some(work(&mut *RING.try_lock()?))))?
}

#[defmt::global_logger]
struct Logger;

// SAFETY: one core records, with interrupts masked for a whole frame, and a nested frame panics.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        let masks = DAIF.get();
        DAIF.set(masks | (DAIF::I::Masked + DAIF::A::Masked).value);
        let nested = with_ring(|ring| {
            *ring.newest() = Event { time: Instant::now(), ..Event::BLANK };
            ring.open.replace(masks).is_some()
        });
        match nested {
            Some(nested) => assert!(!nested, "a defmt event was begun inside another"),
            None => DAIF.set(masks),
        }
    }

    unsafe fn write(bytes: &[u8]) {
        with_ring(|ring| {
            let event = ring.newest();
            let fitting = &bytes[..bytes.len().min(FRAME - event.length)];
            event.frame[event.length..][..fitting.len()].copy_from_slice(fitting);
            event.length += fitting.len();
        });
    }

    unsafe fn flush() {}

    unsafe fn release() {
        let masks = with_ring(|ring| {
            // A frame starts with the low 16 bits of its string's address, which moved with the image.
            let [low, high, ..] = &mut ring.newest().frame;
            let [moved_low, moved_high, ..] = layout::image().start.to_le_bytes();
            let moved = u16::from_le_bytes([moved_low, moved_high]);
            [*low, *high] = u16::from_le_bytes([*low, *high]).wrapping_sub(moved).to_le_bytes();
            ring.next += 1;
            ring.open.take()
        });
        if let Some(masks) = masks.flatten() {
            DAIF.set(masks);
        }
    }
}

/// Forgets the events of earlier tests, and any that an abort left half written.
pub(crate) fn begin() {
    with_ring(|ring| (ring.first, ring.open) = (ring.next, None));
}

/// Logs the events since [`begin`] that the ring still holds.
pub(crate) fn print() {
    let Some((first, next)) = with_ring(|ring| (ring.first, ring.next)) else { return };
    let oldest = first.max(next.saturating_sub(EVENTS));
    if oldest > first {
        console::write(Line::Comment(format_args!("trace lost {}", oldest - first)));
    }
    for number in oldest..next {
        let Some(event) = with_ring(|ring| ring.events[number % EVENTS]) else { return };
        let micros = crate::time::nanos(event.time.0) / 1000;
        let frame = fmt::from_fn(|f| {
            event.frame[..event.length].iter().try_for_each(|byte| write!(f, "{byte:02x}"))
        });
        console::write(Line::Comment(format_args!("trace {number} {micros} {frame}")));
    }
}
