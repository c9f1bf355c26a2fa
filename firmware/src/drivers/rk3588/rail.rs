//! The NPU's rail, which on most boards comes from an RK8602 on I2C. It is only ever read.

use firstlight_platform::Board;

use super::i2c::I2c;
use crate::cause::harness::BadNode;
use crate::cause::rk3588::{RailOff, WrongRegulator};
use crate::hal::prelude::*;

// The regulator's registers. It has two of each but the ID, and a pin chooses between them.
const ENABLES: u32 = 0x00;
const ID: u32 = 0x03;
const SET_POINTS: u32 = 0x06;

const IS_ON: u8 = 1 << 7;
const RK8602_ID: u8 = 0xa;
/// The least at which the vendor runs the NPU.
const MIN_MILLIVOLTS: u32 = 675;
/// The most that the boards' trees allow, for a tree that does not say.
const MAX_MILLIVOLTS: u32 = 950;

pub(crate) struct NpuRail {
    pub name: &'static str,
    pub bus: Device<'static>,
    pub address: u32,
    pub limits: core::ops::RangeInclusive<u32>,
    /// Which of the two pairs of registers is in force while the board is awake.
    pair: u32,
}

impl NpuRail {
    /// Follows the NPU's phandle, since on another bus the same address may be the CPU's regulator.
    pub(crate) fn of(board: Board<'static>, npu: &Device<'static>) -> Result<Self> {
        let phandle = npu.cells("npu-supply").chain(npu.cells("rknpu-supply")).next();
        let node = phandle.and_then(|phandle| board.with_phandle(phandle));
        let node = node.ok_or(Unsupported("the device tree names no supply for the NPU"))?;
        if !node.is_compatible("rockchip,rk8602") && !node.is_compatible("rockchip,rk8603") {
            return Err(Unsupported("the NPU's rail does not come from an RK8602").into());
        }
        let lacks = |property| BadNode { node: node.name(), property };
        let bus =
            board.find(|bus| bus.children().any(|child| child == node)).ok_or(lacks("bus"))?;
        let address = node.cells("reg").next().filter(|&it| it < 0x80).ok_or(lacks("reg"))?;
        let selectors = ["fcs,suspend-voltage-selector", "rockchip,suspend-voltage-selector"];
        let asleep = selectors.into_iter().flat_map(|name| node.cells(name)).next();
        let most = node.cells("regulator-max-microvolt").next().map(|it| it / 1000);
        Ok(Self {
            name: node.string("regulator-name").unwrap_or(node.name()),
            bus,
            address,
            limits: MIN_MILLIVOLTS..=most.unwrap_or(MAX_MILLIVOLTS),
            pair: u32::from(asleep != Some(1)),
        })
    }

    /// What the regulator is set to. That is no measurement.
    pub(crate) fn set_point(&self, board: Board<'static>) -> Result<u32> {
        let i2c = I2c::start(board, &self.bus)?;
        let read = |register| i2c.read(self.address, register);
        let id = read(ID)?;
        ensure!(id & 0xf == RK8602_ID, WrongRegulator { rail: self.name, id });
        ensure!(read(ENABLES + self.pair)? & IS_ON != 0, RailOff { rail: self.name });
        Ok(500 + u32::from(read(SET_POINTS + self.pair)?) * 25 / 4)
    }
}
