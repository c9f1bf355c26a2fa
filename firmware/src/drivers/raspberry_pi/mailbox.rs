//! The property channel of the Raspberry Pi's mailbox, through which its firmware answers questions.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use firstlight_boot::cache;
use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::registers::{ReadOnly, WriteOnly};
use tock_registers::{register_bitfields, register_structs};

use crate::cause::power as cause;
use crate::hal::{Powered, Result, Unsupported};
use crate::time::{Duration, Timeout, wait_for};

register_bitfields![u32, Status [EMPTY 30, FULL 31]];

register_structs! {
    Registers {
        (0x00 => read: ReadOnly<u32>),
        (0x04 => _peek),
        (0x18 => read_status: ReadOnly<u32, Status::Register>),
        (0x1c => _configuration),
        (0x20 => write: WriteOnly<u32>),
        (0x24 => _write_peek),
        (0x38 => write_status: ReadOnly<u32, Status::Register>),
        (0x3c => @END),
    }
}

const PROPERTY_CHANNEL: u32 = 8;
/// The code of a message that was understood, and the flag in the length of a tag that was answered.
const ANSWERED: u32 = 1 << 31;
const TIMEOUT: Duration = Duration::from_millis(500);
/// The mailbox holds this many words, so no more can be left from before.
const DEPTH: usize = 8;

/// A property that the firmware can be asked for.
#[derive(Clone, Copy)]
pub(crate) struct Tag {
    pub id: u32,
    /// The size of its value.
    pub bytes: u32,
    /// Why a test is skipped if the firmware does not know it.
    pub lack: &'static str,
}

/// A message with one tag, on cache lines of its own: its size, its code, the tag, the room for
/// values, their length, two values, and an end mark.
#[repr(C, align(256))]
struct Message([AtomicU32; 8]);

/// It is a static, since the firmware may answer after a wait has ended, or a test was abandoned.
static MESSAGE: Message = Message([const { AtomicU32::new(0) }; _]);

pub(crate) struct Mailbox {
    registers: &'static Registers,
    /// The message's address as the firmware sees it, and the channel.
    request: u32,
}

impl Mailbox {
    pub(crate) fn new(device: &Powered<'_>) -> Result<Self> {
        let at = (&raw const MESSAGE).expose_provenance();
        let address =
            device.node.dma_address(at as u64).and_then(|address| u32::try_from(address).ok());
        let request = address.ok_or(cause::MailboxUnreachable { address: at })? | PROPERTY_CHANNEL;
        // SAFETY: the node is compatible with this layout.
        Ok(Self { registers: unsafe { device.registers(0)? }, request })
    }

    /// Asks about the thing with this `id`. Returns the last word of the answer.
    pub(crate) fn ask(&mut self, Tag { id: tag, bytes, lack }: Tag, id: u32) -> Result<u32> {
        let (registers, message) = (self.registers, &raw const MESSAGE);
        let lines = message.addr()..message.addr() + size_of::<Message>();
        for (word, value) in MESSAGE.0.iter().zip([32, 0, tag, 8, 0, id, 0, 0]) {
            word.store(value, Relaxed);
        }
        cache::clean_and_invalidate(lines.clone());

        wait_for("write STATUS", &registers.write_status, Status::FULL::CLEAR, TIMEOUT)
            .map_err(|Timeout(wait)| cause::MailboxSilent { wait })?;
        registers.write.set(self.request);
        for attempt in 0.. {
            wait_for("read STATUS", &registers.read_status, Status::EMPTY::CLEAR, TIMEOUT)
                .map_err(|Timeout(wait)| cause::MailboxSilent { wait })?;
            if registers.read.get() == self.request {
                break;
            } else if attempt == DEPTH {
                return Err(cause::MailboxCrossed {}.into());
            }
        }

        // SAFETY: the lines are the message's alone, and it has not been written since it was cleaned.
        unsafe { cache::invalidate(lines) };
        let [_, code, _, _, length, values @ .., _] =
            MESSAGE.0.each_ref().map(|word| word.load(Relaxed));
        match code {
            ANSWERED if length >= ANSWERED | bytes => Ok(values[bytes as usize / 4 - 1]),
            ANSWERED => Err(Unsupported(lack).into()),
            _ => Err(cause::MailboxRefused { tag, code }.into()),
        }
    }
}
