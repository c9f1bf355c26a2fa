//! A DDR controller: four byte lanes, whose delays share one register. The chip has two, and each
//! gets a driver of its own.

use firstlight_firmware::hal::prelude::*;

register_bitfields![u32, Mode [MODE OFFSET(0) NUMBITS(2) [Off = 0, Train = 1, Run = 2]]];

register_structs! {
    Registers {
        (0x00 => mode: ReadWrite<u32, Mode::Register>),
        (0x04 => delays: ReadWrite<u32>),
        (0x08 => @END),
    }
}

struct Controller {
    registers: &'static Registers,
    memory: Range<u64>,
}

register_driver!(&["acme,ddr"], Role::Ddr(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn DdrController>> {
    let memory = device.node.reg(1).ok_or(device.lacks("second reg entry, for its DRAM"))?;
    // SAFETY: the node is compatible with this layout.
    Ok(Box::new(Controller { registers: unsafe { device.registers(0)? }, memory }))
}

impl Controller {
    fn enter(&self, mode: FieldValue<u32, Mode::Register>) -> Result<()> {
        self.registers.mode.write(mode);
        Ok(wait_for("MODE", &self.registers.mode, mode, Duration::from_millis(1))?)
    }
}

impl DdrController for Controller {
    fn memory(&self) -> Range<u64> {
        self.memory.clone()
    }

    fn pins(&self) -> Option<Pins> {
        // A 64-bit word takes two beats of the 32-bit bus.
        Some(Pins { data: |bit| bit % 32, address: |bit| bit.saturating_sub(2) })
    }

    fn lanes(&self) -> usize {
        4
    }

    fn taps(&self) -> u32 {
        32
    }

    fn begin_training(&mut self) -> Result<()> {
        self.enter(Mode::MODE::Train)
    }

    fn set_delay(&mut self, lane: usize, tap: u32) {
        self.registers.delays.modify(Field::<u32, ()>::new(0xff, 8 * lane).val(tap));
    }

    fn end_training(&mut self) -> Result<()> {
        defmt::info!("delays {=u32:#010x}", self.registers.delays.get());
        self.enter(Mode::MODE::Run)
    }
}
