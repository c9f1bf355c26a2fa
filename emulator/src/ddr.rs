//! The DDR controller and its DRAM, which reads wrong until each byte lane is trained.

use std::ops::{Range, RangeInclusive};

use firstlight_hsi::registers::Place;
use firstlight_hsi::registers::ddr::{self as hsi, Control, Delay, LANES, Pads};

use crate::faults::{Fault, stick};
use crate::ram::{Ram, StuckBit, index};
use crate::{BusError, Config, Host, map};

const INITIALISE_NS: u64 = 20_000;
/// The termination and drive impedance that match the board, in ohms.
const MATCHED_OHMS: (u32, u32) = (48, 40);
/// A window loses a tap on each side for this many ohms of mismatch.
const OHMS_PER_TAP: u32 = 8;

/// What software has set. A reset clears it.
struct Settings {
    control: u32,
    enabled_at: u64,
    pads: u32,
    delays: [u32; LANES],
}

impl Default for Settings {
    fn default() -> Self {
        let pads = Pads::TERMINATION.val(MATCHED_OHMS.0) + Pads::DRIVE.val(MATCHED_OHMS.1);
        Self { control: 0, enabled_at: 0, pads: pads.value, delays: [0; LANES] }
    }
}

pub(crate) struct Ddr {
    pub dram: Ram,
    settings: Settings,
    /// Each lane's centre and half-width in taps, with matched pads. `None` if it has no window.
    eyes: [Option<(u32, u32)>; LANES],
    /// The data bits that are sampled outside their window.
    mistimed: u64,
    /// Stuck lines, as their bit and level.
    stuck_data: Vec<(u64, u64)>,
    stuck_address: Vec<(u64, u64)>,
    flaky: Vec<FlakyBit>,
    noise: fastrand::Rng,
}

/// A bit that reads wrong now and then.
struct FlakyBit {
    offset: u64,
    bit: u64,
    every: u64,
    reads: u64,
}

impl Ddr {
    pub fn new(config: &Config) -> std::io::Result<Self> {
        let mut random = config.random("ddr");
        let mut eyes = std::array::from_fn(|_| Some((random.u32(18..=45), random.u32(7..=12))));
        let (mut stuck_data, mut stuck_address, mut stuck_cells) = (vec![], vec![], vec![]);
        let mut flaky = vec![];
        for fault in &config.faults {
            match *fault {
                Fault::NoWindow { lane } => eyes[index(lane)] = None,
                Fault::DataStuck { bit, value } => stuck_data.push((bit, value)),
                Fault::AddressStuck { bit, value } => stuck_address.push((bit, value)),
                Fault::CellStuck { offset, bit, value } => {
                    stuck_cells.push(StuckBit { offset, bit, value })
                }
                Fault::CellFlaky { offset, bit, every } => {
                    flaky.push(FlakyBit { offset, bit, every, reads: 0 })
                }
                _ => {}
            }
        }
        let mut dram = Ram::new(map::DDR, stuck_cells)?;
        dram.watched.extend(flaky.iter().map(|flaky| flaky.offset));
        Ok(Self {
            dram,
            flaky,
            settings: Settings::default(),
            eyes,
            mistimed: !0,
            stuck_data,
            stuck_address,
            noise: random,
        })
    }

    pub fn reset(&mut self) {
        (self.settings, self.mistimed) = (Settings::default(), !0);
    }

    fn window(&self, lane: usize) -> Option<RangeInclusive<u32>> {
        let (centre, half_width) = self.eyes[lane]?;
        let mismatch = Pads::TERMINATION.read(self.settings.pads).abs_diff(MATCHED_OHMS.0)
            + Pads::DRIVE.read(self.settings.pads).abs_diff(MATCHED_OHMS.1);
        let half_width = half_width.checked_sub(mismatch / OHMS_PER_TAP)?;
        Some(centre - half_width..=centre + half_width)
    }

    fn is_ready(&self, now: u64) -> bool {
        Control::ENABLE.is_set(self.settings.control)
            && self.settings.enabled_at + INITIALISE_NS <= now
    }

    fn is_transparent(&self) -> bool {
        self.mistimed == 0 && self.stuck_data.is_empty() && self.stuck_address.is_empty()
    }

    /// Gives the guest plain RAM whenever no access would be changed on its way.
    pub fn update_mapping(&mut self, host: &mut dyn Host, now: u64) {
        let training = Control::TRAINING.is_set(self.settings.control);
        self.dram.set_plain(host, self.is_ready(now) && !training && self.is_transparent());
    }

    pub fn read_register(&self, place: Place, now: u64) -> u64 {
        u64::from(match place {
            Place::Own(hsi::Ddr::CONTROL) => self.settings.control,
            Place::Own(hsi::Ddr::STATUS) => self.is_ready(now).into(),
            Place::Own(_) => self.settings.pads,
            Place::Element(_, lane, _) => self.settings.delays[lane],
        })
    }

    pub fn write_register(&mut self, place: Place, value: u32, now: u64) {
        let settings = &mut self.settings;
        let training = Control::TRAINING.is_set(settings.control);
        match place {
            Place::Own(hsi::Ddr::CONTROL) => {
                if !Control::ENABLE.is_set(settings.control) {
                    settings.enabled_at = now;
                }
                settings.control = value & 0b11;
            }
            Place::Own(hsi::Ddr::PADS) if training => settings.pads = value & 0xffff,
            Place::Element(_, lane, _) if training => {
                settings.delays[lane] = Delay::TAP.read(value)
            }
            _ => {}
        }
        let inside =
            |lane| self.window(lane).is_some_and(|w| w.contains(&self.settings.delays[lane]));
        self.mistimed =
            u64::from_le_bytes(std::array::from_fn(|lane| if inside(lane) { 0 } else { 0xff }));
    }

    /// The offsets of the bytes that an access covers, if the DRAM can answer it.
    fn span(&self, address: u64, length: usize, now: u64) -> Result<Range<u64>, BusError> {
        let start = address.checked_sub(map::DDR.start).ok_or(BusError)?;
        let end = start.checked_add(length as u64).filter(|&end| end <= map::DDR_BYTES);
        Ok(start..end.filter(|_| self.is_ready(now)).ok_or(BusError)?)
    }

    /// The cell that an offset selects.
    fn decode(&self, offset: u64) -> u64 {
        self.stuck_address.iter().fold(offset, |offset, &(bit, value)| stick(offset, bit, value))
    }

    /// A byte after it has crossed the lane that its offset puts it on.
    fn carry(&self, offset: u64, byte: u8) -> u8 {
        let word = u64::from_le_bytes([byte; 8]);
        let word = self.stuck_data.iter().fold(word, |word, &(bit, value)| stick(word, bit, value));
        word.to_le_bytes()[index(offset % 8)]
    }

    pub fn read(&mut self, address: u64, bytes: &mut [u8], now: u64) -> Result<(), BusError> {
        let span = self.span(address, bytes.len(), now)?;
        if self.is_transparent() {
            bytes.copy_from_slice(self.dram.bytes(span.start, bytes.len()));
        } else {
            for (offset, byte) in span.clone().zip(&mut *bytes) {
                let noise = (self.noise.u64(..) & self.mistimed).to_le_bytes()[index(offset % 8)];
                *byte = self.carry(offset, self.dram.bytes(self.decode(offset), 1)[0] ^ noise);
            }
        }
        for flaky in self.flaky.iter_mut().filter(|flaky| span.contains(&flaky.offset)) {
            flaky.reads += 1;
            bytes[index(flaky.offset - span.start)] ^=
                u8::from(flaky.reads % flaky.every == 0) << flaky.bit;
        }
        Ok(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8], now: u64) -> Result<(), BusError> {
        let span = self.span(address, bytes.len(), now)?;
        if self.is_transparent() {
            self.dram.write(span.start, bytes);
            return Ok(());
        }
        for (offset, byte) in span.zip(bytes) {
            self.dram.write(self.decode(offset), &[self.carry(offset, *byte)]);
        }
        Ok(())
    }
}
