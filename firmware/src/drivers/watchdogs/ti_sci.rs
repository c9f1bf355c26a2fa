//! Asks the system firmware of a TI K3 chip whether a device is on. The question is a TI-SCI message,
//! which goes through the secure proxy, and changes nothing.

use firstlight_platform::Board;

use crate::hal::prelude::*;

register_bitfields![u32, Status [MESSAGES OFFSET(0) NUMBITS(8) [], ERROR OFFSET(31) NUMBITS(1) []]];

/// A message's words. An access to the last one sends it, or takes it off the queue.
const WORDS: usize = 15;
const THREAD_STRIDE: u64 = 0x1000;
const GET_DEVICE_STATE: u32 = 0x0201;
/// In a request's flags, this asks for an answer. In the answer's, it means success.
const ACKNOWLEDGE: u32 = 1 << 1;
const TIMEOUT: Duration = Duration::from_secs(1);
/// How many answers to the loader's messages may still be waiting.
const MAX_STALE: usize = 16;

/// A queue of the secure proxy, in one direction.
struct Thread {
    /// `MESSAGES` counts those that are waiting, or for sending, those that there is room for.
    status: &'static ReadOnly<u32, Status::Register>,
    message: &'static [ReadWrite<u32>; WORDS],
}

impl Thread {
    fn find(board: Board<'static>, firmware: &Device<'static>, name: &str) -> Result<Self> {
        let position = |node: &Device<'_>, list, name| node.strings(list).position(|it| it == name);
        let locate = || {
            let mut cells =
                firmware.cells("mboxes").skip(2 * position(firmware, "mbox-names", name)?);
            let proxy = board.with_phandle(cells.next()?)?;
            let [status, data] = ["rt", "target_data"].map(|it| position(&proxy, "reg-names", it));
            let offset = u64::from(cells.next()?) * THREAD_STRIDE;
            proxy.is_compatible("ti,am654-secure-proxy").then_some((proxy, status?, data?, offset))
        };
        let (proxy, status, data, offset) = locate().ok_or("TI-SCI has no secure proxy")?;
        // SAFETY: the proxy is compatible with this layout.
        unsafe {
            Ok(Self {
                status: super::register(&proxy, status, offset)?,
                message: super::register(&proxy, data, offset + 4)?,
            })
        }
    }

    fn wait(&self) -> Result<()> {
        let ready = wait_until(TIMEOUT, || self.status.read(Status::MESSAGES) != 0);
        let status = self.status.extract();
        ensure!(
            ready && !status.is_set(Status::ERROR),
            "TI's system firmware does not answer: a thread's status is {:#x}",
            status.get()
        );
        Ok(())
    }
}

/// Whether the device with this ID has power and clocks. `domains` is a child of the firmware's node.
pub(crate) fn is_on(board: Board<'static>, domains: &Device<'static>, id: u32) -> Result<bool> {
    let firmware = board.find(|node| node.children().any(|child| child == *domains));
    let firmware = firmware.ok_or("the device tree has no TI-SCI node")?;
    let host = firmware.cells("ti,host-id").next().ok_or("the TI-SCI node has no ti,host-id")?;
    let (send, receive) =
        (Thread::find(board, &firmware, "tx")?, Thread::find(board, &firmware, "rx")?);

    // The top byte is a sequence number, which the answer repeats.
    let header = GET_DEVICE_STATE | (host & 0xff) << 16 | id << 24;
    let request = [header, ACKNOWLEDGE, id].into_iter().chain(core::iter::repeat(0));
    send.wait()?;
    send.message.iter().zip(request).for_each(|(word, value)| word.set(value));
    for _ in 0..=MAX_STALE {
        receive.wait()?;
        let [answered, flags, _, _, states, ..] = receive.message.each_ref().map(Readable::get);
        if (answered ^ header) & 0xff00_ffff == 0 {
            ensure!(flags & ACKNOWLEDGE != 0, "TI's system firmware refuses to say if it is on");
            // The state that was asked for is in the first byte, and the present one in the second.
            return match states.to_le_bytes()[1] {
                0 => Ok(false),
                1 => Ok(true),
                _ => Err("it is being switched on or off".into()),
            };
        }
    }
    Err("TI's system firmware gives only answers to other messages".into())
}
