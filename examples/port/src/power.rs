//! The power controller: a bit for each rail and for each domain, and one ADC.

use firstlight_firmware::hal::prelude::*;

register_bitfields![u32,
    Adc [VALUE OFFSET(0) NUMBITS(12) [], VALID OFFSET(31) NUMBITS(1) []],
    BrownOut [NOW 0, EVER 1],
];

register_structs! {
    Registers {
        (0x00 => enable: ReadWrite<u32>),
        (0x04 => good: ReadOnly<u32>),
        (0x08 => adc: ReadWrite<u32, Adc::Register>),
        (0x0c => brown_out: ReadOnly<u32, BrownOut::Register>),
        (0x10 => domain_on: ReadWrite<u32>),
        (0x14 => domain_run: ReadWrite<u32>),
        (0x18 => @END),
    }
}

const RAILS: &[Rail] = &[
    Rail { name: "vdd_core", millivolts: 855..=945 },
    Rail { name: "vdd_mem", millivolts: 1140..=1260 },
    Rail { name: "vdd_acc", millivolts: 712..=788 },
];
/// The ADC's first channels are the rails.
const THERMOMETER: u32 = 7;
const TIMEOUT: Duration = Duration::from_millis(1);

struct Controller(&'static Registers);

register_driver!(&["acme,power"], Role::Power(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Power>> {
    // SAFETY: the node is compatible with this layout.
    Ok(Box::new(Controller(unsafe { device.registers(0)? })))
}

impl Controller {
    fn convert(&self, channel: u32) -> Result<u32> {
        self.0.adc.set(channel);
        wait_for("ADC", &self.0.adc, Adc::VALID::SET, TIMEOUT)?;
        Ok(self.0.adc.read(Adc::VALUE))
    }
}

impl Power for Controller {
    fn rails(&self) -> &[Rail] {
        RAILS
    }

    fn enable_rail(&mut self, rail: usize) -> Result<()> {
        defmt::info!("rail {=usize} on", rail);
        self.0.enable.modify(bit(rail));
        Ok(wait_for("GOOD", &self.0.good, bit(rail), TIMEOUT)?)
    }

    fn millivolts(&mut self, rail: usize) -> Result<u32> {
        Ok(self.convert(rail.try_into()?)? / 2)
    }

    fn alarms(&mut self) -> Result<Vec<Alarm>> {
        let flags = self.0.brown_out.extract();
        let alarm = Alarm { name: "a brown-out", now: flags.is_set(BrownOut::NOW) };
        Ok(Vec::from_iter(flags.is_set(BrownOut::EVER).then_some(alarm)))
    }

    fn temperature(&mut self) -> Result<Temperature> {
        Ok(Temperature { celsius: self.convert(THERMOMETER)?.cast_signed() - 273, limit: 105 })
    }

    fn power_domain(&mut self, domain: usize) -> Result<()> {
        self.0.domain_on.modify(bit(domain));
        Ok(())
    }

    fn release_domain(&mut self, domain: usize) -> Result<()> {
        self.0.domain_run.modify(bit(domain));
        Ok(())
    }
}
