//! Qualcomm's GENI serial engine, which a loader has clocked and made a UART. Each byte is a command.

use alloc::boxed::Box;

use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::config::ALL_VARIANTS;
use crate::{Block, Console, Family, low_byte, settle};

register_bitfields![u32,
    Status [MAIN_ACTIVE 0, SECONDARY_ACTIVE 12],
    Firmware [PROTOCOL OFFSET(8) NUMBITS(8) []],
    TxConfig [IGNORE_CTS 1],
    CommandControl [ABORT 1],
    Command [OPCODE OFFSET(27) NUMBITS(5) [Start = 1]],
    RxFifo [WORDS OFFSET(0) NUMBITS(25) []],
];

register_structs! {
    Registers {
        (0x000 => _setup),
        (0x040 => status: ReadOnly<u32, Status::Register>),
        (0x044 => _clocks),
        (0x068 => firmware: ReadOnly<u32, Firmware::Register>),
        (0x06c => _more_setup),
        (0x258 => dma_mode: ReadWrite<u32>),
        (0x25c => tx_config: ReadWrite<u32, TxConfig::Register>),
        (0x260 => tx_packing: [ReadWrite<u32>; 2]),
        (0x268 => _tx_line),
        (0x270 => tx_length: ReadWrite<u32>),
        (0x274 => _gap),
        (0x284 => rx_packing: [ReadWrite<u32>; 2]),
        (0x28c => _line),
        (0x600 => tx_command: ReadWrite<u32, Command::Register>),
        (0x604 => _tx_interrupts),
        (0x630 => rx_command: ReadWrite<u32, Command::Register>),
        (0x634 => rx_control: ReadWrite<u32, CommandControl::Register>),
        (0x638 => _rx_interrupts),
        (0x700 => transmit: ReadWrite<u32>),
        (0x704 => _tx_fifo),
        (0x780 => received: ReadOnly<u32>),
        (0x784 => _rx_fifo),
        (0x804 => rx_fifo: ReadOnly<u32, RxFifo::Register>),
        (0x808 => @END),
    }
}

/// One byte in each word of the FIFO.
const UNPACKED: [u32; 2] = [0xf, 0];
/// The protocols of an engine that drives no other kind of bus: none, and UART.
const NO_OTHER_BUS: [u32; 2] = [0, 2];

pub(crate) const FAMILIES: &[Family] =
    &[Family::of::<Registers>(&["qcom_geni"], list!["qcom,geni-debug-uart"; "qcom,geni-uart"])];

/// An engine that runs I2C or SPI, where a UART's commands would write to the devices on that bus.
struct OtherBus;

impl Registers {
    /// Ends any DMA, flow control and packing of bytes, which are usual but for the debug UART.
    fn take_over(&self) {
        settle(|| !self.status.is_set(Status::MAIN_ACTIVE));
        if self.status.is_set(Status::SECONDARY_ACTIVE) {
            self.rx_control.write(CommandControl::ABORT::SET);
            settle(|| !self.status.is_set(Status::SECONDARY_ACTIVE));
        }
        self.dma_mode.set(0);
        self.tx_config.write(TxConfig::IGNORE_CTS::SET);
        self.tx_packing.iter().zip(UNPACKED).for_each(|(register, value)| register.set(value));
    }
}

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        if ALL_VARIANTS {
            if !NO_OTHER_BUS.contains(&self.firmware.read(Firmware::PROTOCOL)) {
                return Box::new(OtherBus);
            }
            self.take_over();
        }
        if !self.status.is_set(Status::SECONDARY_ACTIVE) {
            self.rx_packing.iter().zip(UNPACKED).for_each(|(register, value)| register.set(value));
            self.rx_command.write(Command::OPCODE::Start);
        }
        Box::new(self)
    }
}

impl Console for OtherBus {
    fn has_room(&self) -> bool {
        true
    }

    fn send(&self, _: u8) {}

    fn is_idle(&self) -> bool {
        true
    }

    fn receive(&self) -> Option<u8> {
        None
    }
}

impl Console for &Registers {
    fn has_room(&self) -> bool {
        self.is_idle()
    }

    fn send(&self, byte: u8) {
        self.tx_length.set(1);
        self.tx_command.write(Command::OPCODE::Start);
        self.transmit.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        !self.status.is_set(Status::MAIN_ACTIVE)
    }

    fn receive(&self) -> Option<u8> {
        (self.rx_fifo.read(RxFifo::WORDS) != 0).then(|| low_byte(self.received.get()))
    }
}
