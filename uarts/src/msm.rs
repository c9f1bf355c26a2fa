//! Qualcomm's UARTDM, version 1.4. It moves words of four bytes, and has to be told how many count.

use alloc::boxed::Box;
use core::cell::Cell;

use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, low_byte, settle};

register_bitfields![u32,
    Status [RX_READY 0, TX_EMPTY 3, OVERRUN 4],
    Command [
        RX_ENABLE OFFSET(0) NUMBITS(1) [],
        TX_ENABLE OFFSET(2) NUMBITS(1) [],
        CHANNEL OFFSET(4) NUMBITS(4) [ResetRx = 1, ResetTx = 2, ResetErrors = 3, ResetStale = 8],
        GENERAL OFFSET(8) NUMBITS(3) [ResetTxReady = 3, ForceStale = 4],
    ],
    RxFifo [PACKED OFFSET(7) NUMBITS(3) []],
];

register_structs! {
    Registers {
        (0x000 => _mode),
        (0x034 => rx_length: ReadWrite<u32>),
        (0x038 => _gap),
        (0x03c => data_mover: ReadWrite<u32>),
        (0x040 => tx_length: ReadWrite<u32>),
        (0x044 => _second_gap),
        (0x050 => rx_fifo: ReadOnly<u32, RxFifo::Register>),
        (0x054 => _third_gap),
        (0x0a4 => status: ReadOnly<u32, Status::Register>),
        (0x0a8 => command: ReadWrite<u32, Command::Register>),
        (0x0ac => _interrupts),
        (0x100 => transmit: ReadWrite<u32>),
        (0x104 => _fourth_gap),
        (0x140 => received: ReadOnly<u32>),
        (0x144 => @END),
    }
}

/// How many bytes the receiver takes before it has to be started again.
const RX_LENGTH: u32 = 0xff_ffff;

pub(crate) const FAMILIES: &[Family] = &[Family::of::<Registers>(&["msm_serial_dm"], &["qcom,msm-uartdm-v1.4"])];

struct Msm {
    registers: &'static Registers,
    /// What is left of the last word that came in, and how many bytes that is.
    unread: Cell<(u32, u32)>,
}

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        // The CPU moves the data, in whole words. U-Boot leaves it moving single bytes. A new mode
        // needs a reset of both directions, which would drop what the loader has yet to send.
        settle(|| self.status.is_set(Status::TX_EMPTY));
        self.data_mover.set(0);
        self.command.write(Command::CHANNEL::ResetRx);
        self.command.write(Command::CHANNEL::ResetTx);
        self.command.write(Command::TX_ENABLE::SET + Command::RX_ENABLE::SET);
        self.rx_length.set(RX_LENGTH);
        Box::new(Msm { registers: self, unread: Cell::default() })
    }
}

impl Registers {
    fn next_word(&self) -> Option<(u32, u32)> {
        let status = self.status.extract();
        if status.is_set(Status::OVERRUN) {
            self.command.write(Command::CHANNEL::ResetErrors);
        }
        if status.is_set(Status::RX_READY) {
            return Some((self.received.get(), 4));
        }
        // Fewer than four bytes wait outside the FIFO until the transfer is ended.
        let packed = Some(self.rx_fifo.read(RxFifo::PACKED)).filter(|&bytes| bytes != 0)?;
        self.command.write(Command::GENERAL::ForceStale);
        let word = self.received.get();
        self.command.write(Command::CHANNEL::ResetStale);
        self.rx_length.set(RX_LENGTH);
        Some((word, packed))
    }
}

impl Console for Msm {
    fn has_room(&self) -> bool {
        self.is_idle()
    }

    fn send(&self, byte: u8) {
        self.registers.command.write(Command::GENERAL::ResetTxReady);
        self.registers.tx_length.set(1);
        self.registers.transmit.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        self.registers.status.is_set(Status::TX_EMPTY)
    }

    fn receive(&self) -> Option<u8> {
        let (word, bytes) = match self.unread.get() {
            (_, 0) => self.registers.next_word()?,
            unread => unread,
        };
        self.unread.set((word >> 8, bytes - 1));
        Some(low_byte(word))
    }
}
