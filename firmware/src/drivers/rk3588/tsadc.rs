//! The thermometer. It stands for the chip's power controller, and has no rails. It neither arms
//! nor disarms the thermal shutdown.

use super::cru::Cru;
use super::{bits, write_masked};
use crate::cause::rk3588::{AtSensor, SensorSilent};
use crate::hal::prelude::*;

pub(crate) const COMPATIBLE: &str = "rockchip,rk3588-tsadc";
/// Where each sensor is.
pub(crate) const SENSORS: [&str; 7] = ["top", "big0", "big1", "little", "centre", "gpu", "npu"];
/// The critical temperature of every zone in the mainline tree.
pub(crate) const LIMIT: i32 = 115;

const ALL_SENSORS: u32 = (1 << SENSORS.len()) - 1;
/// Codes, and the temperatures that they stand for. Between two, it is a straight line.
const CURVE: [(i32, i32); 4] = [(215, -40), (285, 25), (350, 85), (395, 125)];
/// Cycles of its 2 MHz clock between two rounds of readings.
const PERIOD: u32 = 5000;
/// 120 °C, as the trees have it.
const SHUTDOWN_CODE: u32 = 389;
const TIMEOUT: Duration = Duration::from_millis(100);

register_bitfields![u32, Control [RUNNING 0], Reading [CODE OFFSET(0) NUMBITS(9)]];

register_structs! {
    Registers {
        (0x000 => _manual_mode),
        (0x004 => control: ReadWrite<u32, Control::Register>),
        (0x008 => _status),
        (0x00c => sensors: ReadWrite<u32>),
        (0x010 => _alarms),
        (0x02c => readings: [ReadOnly<u32, Reading::Register>; SENSORS.len()]),
        (0x048 => _alarm_thresholds),
        (0x10c => shutdown_thresholds: [WriteOnly<u32>; SENSORS.len()]),
        (0x128 => _before_debounces),
        (0x14c => debounces: [WriteOnly<u32>; 2]),
        (0x154 => periods: [WriteOnly<u32>; 2]),
        (0x15c => @END),
    }
}

pub(crate) struct Tsadc(&'static Registers);

register_driver!(&[COMPATIBLE], Role::Power(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Power>> {
    Cru::of(device.board)?.start_sensor()?;
    // SAFETY: the node is compatible with this layout.
    let registers: &Registers = unsafe { device.registers(0)? };
    if !registers.control.is_set(Control::RUNNING) {
        registers.periods.iter().for_each(|period| period.set(PERIOD));
        registers.debounces.iter().for_each(|readings| readings.set(4));
    }
    // Should the shutdown be armed, a sensor that starts without a threshold would reset the chip.
    let running =
        if registers.control.is_set(Control::RUNNING) { registers.sensors.get() } else { 0 };
    for (sensor, threshold) in registers.shutdown_thresholds.iter().enumerate() {
        if running >> sensor & 1 == 0 {
            threshold.set(SHUTDOWN_CODE);
        }
    }
    write_masked(&registers.sensors, bits(ALL_SENSORS, true));
    write_masked(&registers.control, Control::RUNNING::SET);
    // `celsius` names a sensor that is still silent after this.
    let _ = wait_until(TIMEOUT, || {
        registers.readings.iter().all(|it| it.read(Reading::CODE).cast_signed() >= CURVE[0].0)
    });
    Ok(Box::new(Tsadc(registers)))
}

impl Tsadc {
    pub(crate) fn celsius(&self, sensor: usize) -> Result<i32> {
        let code = self.0.readings[sensor].read(Reading::CODE).cast_signed();
        ensure!(code >= CURVE[0].0, AtSensor { sensor: SENSORS[sensor], cause: &SensorSilent {} });
        let below = CURVE[1..CURVE.len() - 1].iter().filter(|point| code > point.0).count();
        let [(low_code, low), (high_code, high)] = [CURVE[below], CURVE[below + 1]];
        Ok(low + (code - low_code) * (high - low) / (high_code - low_code))
    }
}

impl Power for Tsadc {
    fn rails(&self) -> &[Rail] {
        &[]
    }

    fn millivolts(&mut self, _rail: usize) -> Result<u32> {
        Err(Unsupported("the thermometer measures no rail").into())
    }

    /// That of the hottest sensor. A silent one fails its own test, and not those that need this.
    fn temperature(&mut self) -> Result<Temperature> {
        let hottest = (0..SENSORS.len()).filter_map(|sensor| self.celsius(sensor).ok()).max();
        Ok(Temperature {
            celsius: hottest.ok_or(Unsupported("no sensor gives a reading"))?,
            limit: LIMIT,
        })
    }
}
