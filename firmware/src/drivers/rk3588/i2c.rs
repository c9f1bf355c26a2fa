//! An I2C controller and its pins. It can read a device's registers, and has no way to write them.

use firstlight_platform::Board;

use super::cru::Cru;
use super::{block, write_masked};
use crate::cause::harness::{BadNode, Wait};
use crate::cause::rk3588::{I2cStuck, RegulatorSilent};
use crate::hal::prelude::*;
use crate::memory::{cpu_address, map_registers};
use crate::time::{micros, stretched};

/// The buses from 1 up. Bus 0 has its gates in another CRU.
const BUSES: [u64; 8] = [
    0xfea9_0000,
    0xfeaa_0000,
    0xfeab_0000,
    0xfeac_0000,
    0xfead_0000,
    0xfec8_0000,
    0xfec9_0000,
    0xfeca_0000,
];
const TIMEOUT: Duration = Duration::from_millis(100);
/// For each half of SCL. It makes 100 kHz of the faster of the controller's two clocks, 200 MHz.
const DIVIDER: u32 = 124;

register_bitfields![u32,
    Control [
        ENABLED OFFSET(0) NUMBITS(1) [],
        MODE OFFSET(1) NUMBITS(2) [ReadRegister = 1],
        START OFFSET(3) NUMBITS(1) [],
        STOP OFFSET(4) NUMBITS(1) [],
        NAK_LAST_BYTE OFFSET(5) NUMBITS(1) [],
        HALT_ON_NAK OFFSET(6) NUMBITS(1) [],
    ],
    Divider [HIGH OFFSET(16) NUMBITS(16), LOW OFFSET(0) NUMBITS(16)],
    Address [IS_VALID OFFSET(24) NUMBITS(1), BYTE OFFSET(0) NUMBITS(8)],
    Event [RECEIVED 3, STARTED 4, STOPPED 5, NOT_ACKNOWLEDGED 6],
];

register_structs! {
    Registers {
        (0x000 => control: ReadWrite<u32, Control::Register>),
        (0x004 => divider: WriteOnly<u32, Divider::Register>),
        (0x008 => device: WriteOnly<u32, Address::Register>),
        (0x00c => register: WriteOnly<u32, Address::Register>),
        (0x010 => _transmit_count),
        (0x014 => receive_count: WriteOnly<u32>),
        (0x018 => enabled_events: WriteOnly<u32, Event::Register>),
        (0x01c => events: ReadWrite<u32, Event::Register>),
        (0x020 => _transmit_data),
        (0x200 => received: ReadOnly<u32>),
        (0x204 => @END),
    },
    // Each register has the functions of four pins, and each bank has 32 pins.
    PinFunctions {
        (0x0000 => first_of_bank_0: [ReadWrite<u32>; 3]),
        (0x000c => _before_rest),
        (0x4000 => rest_of_bank_0: [ReadWrite<u32>; 5]),
        (0x4014 => _before_banks),
        (0x8000 => banks: [ReadWrite<u32>; 40]),
        (0x80a0 => @END),
    }
}

pub(super) struct I2c {
    name: &'static str,
    registers: &'static Registers,
}

/// Gives each pin in the node's `pinctrl-0` its function.
fn connect_pins(board: Board<'static>, node: &Device<'static>) -> Result<()> {
    /// From this pin on, bank 0 has a second register for the functions from 8 up, and 8 in the first.
    const FIRST_SHARED: u32 = 12;
    // SAFETY: such a node has this layout.
    let functions: &PinFunctions = unsafe { block(board, "rockchip,rk3588-ioc")? };
    let groups = node.cells("pinctrl-0").filter_map(|phandle| board.with_phandle(phandle));
    let cells = Vec::from_iter(groups.flat_map(|group| group.cells("rockchip,pins")));
    for &[bank, pin, function, _] in cells.as_chunks().0 {
        let is_known = bank < 5 && pin < 32 && function < 16;
        ensure!(is_known, BadNode { node: node.name(), property: "pinctrl-0" });
        let nibble = Field::<u32, ()>::new(0xf, pin as usize % 4 * 4);
        if bank == 0 && pin < FIRST_SHARED {
            write_masked(&functions.first_of_bank_0[pin as usize / 4], nibble.val(function));
            continue;
        } else if bank == 0 {
            let register = &functions.rest_of_bank_0[(pin - FIRST_SHARED) as usize / 4];
            write_masked(register, nibble.val(function.min(8)));
        }
        if bank != 0 || function >= 8 {
            write_masked(&functions.banks[(bank * 32 + pin) as usize / 4], nibble.val(function));
        }
    }
    Ok(())
}

impl I2c {
    /// Starts the bus of this node, which a loader may never have used.
    pub(super) fn start(board: Board<'static>, node: &Device<'static>) -> Result<Self> {
        let start = node.reg(0).map_or(0, |reg| reg.start);
        let Some(index) = BUSES.iter().position(|&bus| bus == start) else {
            return Err(
                Unsupported("the NPU's regulator is not on one of the I2C buses 1 to 8").into()
            );
        };
        Cru::of(board)?.start_i2c(index + 1)?;
        connect_pins(board, node)?;
        // SAFETY: one of the controllers is there.
        let registers: &Registers = unsafe { map_registers(cpu_address(start))? };
        registers.divider.write(Divider::HIGH.val(DIVIDER) + Divider::LOW.val(DIVIDER));
        Ok(Self { name: node.name(), registers })
    }

    /// Reads one register of the device at `address`.
    pub(super) fn read(&self, address: u32, register: u32) -> Result<u8> {
        let byte = self.transfer(address, register);
        self.registers.enabled_events.set(0);
        self.registers.control.set(0);
        byte?.ok_or_else(|| RegulatorSilent { bus: self.name, address }.into())
    }

    /// `None` if the device does not acknowledge.
    fn transfer(&self, address: u32, register: u32) -> Result<Option<u8>> {
        let r = self.registers;
        let reading =
            Control::ENABLED::SET + Control::MODE::ReadRegister + Control::HALT_ON_NAK::SET;
        r.device.write(Address::IS_VALID::SET + Address::BYTE.val(address << 1));
        r.register.write(Address::IS_VALID::SET + Address::BYTE.val(register));
        self.step(Event::STARTED::SET, || r.control.write(reading + Control::START::SET))?;
        self.step(Event::RECEIVED::SET, || {
            r.control.write(reading + Control::NAK_LAST_BYTE::SET);
            r.receive_count.set(1);
        })?;
        let byte =
            (!r.events.is_set(Event::NOT_ACKNOWLEDGED)).then(|| r.received.get().to_le_bytes()[0]);
        self.step(Event::STOPPED::SET, || r.control.write(reading + Control::STOP::SET))?;
        Ok(byte)
    }

    /// Does `begin`, and waits for `event`, or for the device not to acknowledge.
    fn step(&self, event: FieldValue<u32, Event::Register>, begin: impl FnOnce()) -> Result<()> {
        let (r, either) = (self.registers, event + Event::NOT_ACKNOWLEDGED::SET);
        r.events.set(0x7f);
        r.enabled_events.write(either);
        begin();
        let has_ended = wait_until(TIMEOUT, || r.events.any_matching_bits_set(either));
        let wait = Wait {
            register: "IPD",
            address: core::ptr::from_ref(&r.events).addr(),
            mask: event.mask(),
            expected: event.value,
            read: r.events.get(),
            waited_us: micros(stretched(TIMEOUT)),
        };
        ensure!(has_ended, I2cStuck { bus: self.name, wait });
        Ok(())
    }
}
