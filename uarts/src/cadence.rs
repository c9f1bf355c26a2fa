//! The Cadence UART of Zynq and ZynqMP.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, NoRate, Rate, low_byte};

register_bitfields![u32,
    Control [RX_RESET 0, TX_RESET 1, RX_ENABLE 2, RX_DISABLE 3, TX_ENABLE 4, TX_DISABLE 5],
    Mode [PARITY OFFSET(3) NUMBITS(3) [None = 4]],
    Status [RX_EMPTY 1, TX_EMPTY 3, TX_FULL 4, TX_ACTIVE 11],
];

register_structs! {
    Registers {
        (0x00 => control: ReadWrite<u32, Control::Register>),
        (0x04 => mode: ReadWrite<u32, Mode::Register>),
        (0x08 => _interrupts),
        (0x18 => divisor: ReadWrite<u32>),
        (0x1c => _modem),
        (0x2c => status: ReadOnly<u32, Status::Register>),
        (0x30 => fifo: ReadWrite<u32>),
        (0x34 => samples_less_one: ReadWrite<u32>),
        (0x38 => @END),
    }
}

pub(crate) const FAMILIES: &[Family] = &[Family::of::<Registers>(
    &["cdns"],
    &["cdns,uart-r1p8", "cdns,uart-r1p12", "xlnx,xuartps", "xlnx,zynqmp-uart"],
)];

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        // A disable bit overrides its enable bit.
        let undo = Control::TX_DISABLE::CLEAR + Control::RX_DISABLE::CLEAR;
        self.control.modify(undo + Control::TX_ENABLE::SET + Control::RX_ENABLE::SET);
        Box::new(self)
    }
}

impl Console for &Registers {
    fn has_room(&self) -> bool {
        !self.status.is_set(Status::TX_FULL)
    }

    fn send(&self, byte: u8) {
        self.fifo.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        self.status.matches_all(Status::TX_EMPTY::SET + Status::TX_ACTIVE::CLEAR)
    }

    fn receive(&self) -> Option<u8> {
        (!self.status.is_set(Status::RX_EMPTY)).then(|| low_byte(self.fifo.get()))
    }

    fn set_rate(&self, rate: Rate) -> Result<(), NoRate> {
        let fits = |samples| Some((samples, rate.divisor(samples, 2..=0xffff).ok()?));
        let best = (5..=255).filter_map(fits).min_by_key(|&(samples, divisor)| rate.miss(samples * divisor));
        let (samples, divisor) = best.ok_or(NoRate::Unreachable(rate))?;
        self.control.write(Control::TX_DISABLE::SET + Control::RX_DISABLE::SET);
        self.mode.write(Mode::PARITY::None);
        self.divisor.set(divisor);
        self.samples_less_one.set(samples - 1);
        let reset = Control::TX_RESET::SET + Control::RX_RESET::SET;
        self.control.write(reset + Control::TX_ENABLE::SET + Control::RX_ENABLE::SET);
        Ok(())
    }
}
