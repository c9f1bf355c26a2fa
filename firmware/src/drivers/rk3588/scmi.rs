//! The NPU's faster clocks, which only TF-A can set. It is asked by SCMI, through a mailbox and an SMC.
//!
//! TF-A then uses registers inside the NPU's domain, and hangs if that is off.

use firstlight_platform::Board;

use crate::cause::rk3588::{ScmiRefused, ScmiSilent};
use crate::hal::prelude::*;
use crate::memory::{cpu_address, map_registers};

const CLOCK_PROTOCOL: u32 = 0x14;
const SET_RATE: u32 = 5;
const GET_RATE: u32 = 6;
const NPU_CLOCK: u32 = 6;
const COMMS_ERROR: i32 = -7;
const TIMEOUT: Duration = Duration::from_millis(30);

register_bitfields![u32,
    Status [FREE 0, ERROR 1],
    Header [PROTOCOL OFFSET(10) NUMBITS(8), MESSAGE OFFSET(0) NUMBITS(8)],
];

register_structs! {
    Mailbox {
        (0x00 => _reserved),
        (0x04 => status: ReadWrite<u32, Status::Register>),
        (0x08 => _more_reserved),
        (0x10 => flags: WriteOnly<u32>),
        (0x14 => length: WriteOnly<u32>),
        (0x18 => header: WriteOnly<u32, Header::Register>),
        (0x1c => payload: [ReadWrite<u32>; 4]),
        (0x2c => @END),
    }
}

pub(super) struct Scmi {
    function: u32,
    mailbox: &'static Mailbox,
}

impl Scmi {
    pub(super) fn of(board: Board<'static>) -> Result<Self> {
        let found = board.find(|node| node.is_compatible("arm,scmi-smc")).and_then(|node| {
            let memory = board.with_phandle(node.cells("shmem").next()?)?.reg(0)?;
            Some((node.cells("arm,smc-id").next()?, cpu_address(memory.start)))
        });
        let (function, start) = found.ok_or(Unsupported("the device tree has no SCMI mailbox"))?;
        // SAFETY: SCMI's shared memory has this layout.
        Ok(Self { function, mailbox: unsafe { map_registers(start)? } })
    }

    /// Returns the rate that TF-A then reports, in hertz.
    pub(super) fn set_npu_clock(&self, mhz: u32) -> Result<u32> {
        self.call(SET_RATE, &[0, NPU_CLOCK, mhz * 1_000_000, 0])?;
        self.call(GET_RATE, &[NPU_CLOCK])
    }

    /// Returns the first word of the answer after its status.
    fn call(&self, message: u32, payload: &[u32]) -> Result<u32> {
        let mailbox = self.mailbox;
        let wait = || {
            wait_for("STATUS", &mailbox.status, Status::FREE::SET, TIMEOUT)
                .map_err(|timeout| ScmiSilent { wait: timeout.0 })
        };
        wait()?;
        mailbox.flags.set(0);
        mailbox.length.set(u32::try_from(size_of::<u32>() + size_of_val(payload))?);
        mailbox.header.write(Header::PROTOCOL.val(CLOCK_PROTOCOL) + Header::MESSAGE.val(message));
        mailbox.payload.iter().zip(payload).for_each(|(word, &value)| word.set(value));
        mailbox.status.set(0);
        aarch64_cpu::asm::barrier::dsb(aarch64_cpu::asm::barrier::SY);
        smccc::smc32(self.function, [0; 7]);
        wait()?;
        // After an error in the mailbox itself, the payload is still the request.
        let is_garbled = mailbox.status.is_set(Status::ERROR);
        let status = if is_garbled { COMMS_ERROR } else { mailbox.payload[0].get().cast_signed() };
        ensure!(status == 0, ScmiRefused { message, status });
        Ok(mailbox.payload[1].get())
    }
}
