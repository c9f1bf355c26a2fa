//! The UART that first silicon prints on. It can only send.

use firstlight_firmware::hal::prelude::*;

register_bitfields![u32, Status [IDLE 0, FULL 1]];

register_structs! {
    Registers {
        (0x00 => data: WriteOnly<u32>),
        (0x04 => status: ReadOnly<u32, Status::Register>),
        (0x08 => divisor: WriteOnly<u32>),
        (0x0c => @END),
    }
}

struct Uart(&'static Registers);

register_driver!(&["acme,uart"], Role::Console(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Console>> {
    // SAFETY: the node is compatible with this layout.
    Ok(Box::new(Uart(unsafe { device.registers(0)? })))
}

impl Console for Uart {
    fn has_room(&self) -> bool {
        !self.0.status.is_set(Status::FULL)
    }

    fn send(&self, byte: u8) {
        self.0.data.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        self.0.status.is_set(Status::IDLE)
    }

    fn receive(&self) -> Option<u8> {
        None
    }

    fn set_rate(&self, rate: Rate) -> core::result::Result<(), NoRate> {
        self.0.divisor.set(rate.divisor(8, 1..=0xffff)?);
        Ok(())
    }
}
