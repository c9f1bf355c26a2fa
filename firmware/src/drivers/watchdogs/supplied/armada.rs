//! The watchdog of Marvell's Armada 3700. Counter 1 resets the chip, and starts again whenever
//! counter 0 ends.

use super::when_supplied;
use crate::hal::prelude::*;

register_bitfields![u32, Counter [
    ENABLED OFFSET(0) NUMBITS(1) [],
    ACTIVE OFFSET(1) NUMBITS(1) [],
    MODE OFFSET(2) NUMBITS(2) [Triggered = 3],
    TRIGGER OFFSET(4) NUMBITS(4) [PreviousCounter = 5],
]];

register_structs! {
    Registers {
        (0x00 => trigger: ReadWrite<u32, Counter::Register>),
        (0x04 => _count),
        (0x10 => watchdog: ReadOnly<u32, Counter::Register>),
        (0x14 => @END),
    }
}

/// In the system controller: a bit for each of the four counters, set if its end resets the chip.
const SELECT: u64 = 0x64;
const ONLY_COUNTER_1: u32 = 1 << 1;

register_driver!(&["marvell,armada-3700-wdt"], Role::Watchdog(new));

struct Armada {
    registers: &'static Registers,
    selected: bool,
}

fn new(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    const CONTROLLER: &str = "marvell,system-controller";
    let controller = device.node.cells(CONTROLLER).next();
    let controller = controller.and_then(|phandle| device.board.with_phandle(phandle));
    let controller = controller.ok_or(device.lacks(CONTROLLER))?;
    when_supplied(device, || {
        let selected = super::read(&controller, SELECT)? & 0xf;
        // SAFETY: the node is compatible with this layout.
        let dog = Armada { registers: unsafe { device.registers(0)? }, selected: selected != 0 };
        let chained = Counter::MODE::Triggered + Counter::TRIGGER::PreviousCounter;
        ensure!(
            selected & !ONLY_COUNTER_1 == 0
                && (!dog.is_running() || dog.registers.watchdog.matches_all(chained)),
            "its counters are not set up as Linux and U-Boot set them up"
        );
        Ok(dog)
    })
}

impl Watchdog for Armada {
    fn is_running(&self) -> bool {
        self.selected && self.registers.watchdog.is_set(Counter::ACTIVE)
    }

    fn feed(&self) {
        self.registers.trigger.modify(Counter::ENABLED::CLEAR);
        self.registers.trigger.modify(Counter::ENABLED::SET);
    }
}
