//! The DDR controller of firstlight's SoC.

use alloc::boxed::Box;
use core::ops::Range;

use firstlight_hsi::registers::ddr::{self as hsi, Control, Delay, Status};
use tock_registers::interfaces::Writeable;

use crate::hal::{DdrController, Pins, Powered, Result, Role};
use crate::register_driver;
use crate::time::{Duration, Timeout, wait_for};

const INITIALISE: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
#[error("the DRAM did not finish initialising: {0}")]
struct NotReady(Timeout);

struct Controller {
    registers: &'static hsi::Ddr,
    memory: Range<u64>,
}

register_driver!(&[hsi::COMPATIBLE], Role::Ddr(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn DdrController>> {
    let memory = device.node.reg(1).filter(|memory| !memory.is_empty());
    let memory = memory.ok_or(device.lacks("second reg entry, for its DRAM"))?;
    // SAFETY: the node is compatible with this layout.
    Ok(Box::new(Controller { registers: unsafe { device.registers(0)? }, memory }))
}

impl DdrController for Controller {
    fn memory(&self) -> Range<u64> {
        self.memory.clone()
    }

    fn pins(&self) -> Option<Pins> {
        Some(Pins { data: |bit| bit, address: |bit| bit })
    }

    fn lanes(&self) -> usize {
        hsi::LANES
    }

    fn taps(&self) -> u32 {
        hsi::TAPS
    }

    fn begin_training(&mut self) -> Result<()> {
        self.registers.CONTROL.write(Control::ENABLE::SET + Control::TRAINING::SET);
        Ok(wait_for("STATUS", &self.registers.STATUS, Status::READY::SET, INITIALISE)
            .map_err(NotReady)?)
    }

    fn set_delay(&mut self, lane: usize, tap: u32) {
        self.registers.LANE[lane].DELAY.write(Delay::TAP.val(tap));
    }

    fn end_training(&mut self) -> Result<()> {
        self.registers.CONTROL.write(Control::ENABLE::SET);
        Ok(())
    }
}
