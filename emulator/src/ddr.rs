//! The DDR controller and its DRAM, which reads wrong until each byte lane is trained.

mod cells;
mod wiring;

use std::ops::Range;

use firstlight_hsi::registers::Place;
use firstlight_hsi::registers::ddr::{self as hsi, Control, Delay, LANES, Pads};

use self::cells::Cells;
use crate::cache::{Cache, Maintenance};
use crate::cast::{index, low_word};
use crate::faults::{Defect, Injected, struck};
use crate::ram::Ram;
use crate::{BusError, Config, Host, map};

const INITIALISE_NS: u64 = 20_000;
/// The termination and drive impedance that match the board, in ohms.
const MATCHED_TERMINATION: u32 = 48;
const MATCHED_DRIVE: u32 = 40;
/// A window loses a tap on each side for this many ohms of mismatch.
const OHMS_PER_TAP: u32 = 8;

/// What software has set. A reset clears it.
struct Settings {
    control: u32,
    /// When the DRAM is initialised, if it ever is.
    ready_at: Option<u64>,
    /// Each lane's data eye: the delays at which it reads right, if the pads' impedances match the board.
    eyes: [Range<u32>; LANES],
    /// The termination that matches the board.
    matched_ohms: u32,
    pads: u32,
    delays: [u32; LANES],
}

impl Default for Settings {
    fn default() -> Self {
        let pads = Pads::TERMINATION.val(MATCHED_TERMINATION) + Pads::DRIVE.val(MATCHED_DRIVE);
        Self {
            control: 0,
            ready_at: None,
            eyes: Default::default(),
            matched_ohms: 0,
            pads: pads.value,
            delays: [0; LANES],
        }
    }
}

pub(crate) struct Ddr {
    cells: Cells,
    /// `None` if DMA is coherent.
    cache: Option<Cache>,
    cache_has_started: bool,
    settings: Settings,
    healthy_eyes: [Range<u32>; LANES],
    initialisations: u64,
    /// The data bits that are sampled outside their window.
    mistimed: u64,
    faults: Injected,
    wiring_is_sound: bool,
    noise: fastrand::Rng,
}

/// The part of an access that falls into one aligned 64-bit word.
struct Beat {
    /// The word's offset in the DRAM.
    offset: u64,
    /// The bytes of the word that are accessed.
    lanes: Range<usize>,
    /// The same bytes, counted from the start of the access.
    part: Range<usize>,
}

fn beats(span: Range<u64>) -> impl Iterator<Item = Beat> {
    (span.start & !7..span.end).step_by(8).map(move |word| {
        let (start, end) = (word.max(span.start), (word + 8).min(span.end));
        let from = |base: u64| index(start - base)..index(end - base);
        Beat { offset: word, lanes: from(word), part: from(span.start) }
    })
}

impl Ddr {
    pub(crate) fn new(config: &Config) -> std::io::Result<Self> {
        let (mut random, faults) = (config.random("ddr"), config.injected());
        let healthy_eyes = std::array::from_fn(|_| {
            let (centre, half_width) = (random.u32(18..=45), random.u32(7..=12));
            centre - half_width..centre + half_width + 1
        });
        Ok(Self {
            cells: Cells::new(&faults)?,
            cache: (!config.coherent).then(|| Cache::new(index(map::DDR_BYTES))).transpose()?,
            cache_has_started: false,
            settings: Settings::default(),
            healthy_eyes,
            initialisations: config.random("initialisations").u64(..1 << 32),
            mistimed: !0,
            wiring_is_sound: wiring::is_sound(&faults),
            faults,
            noise: random,
        })
    }

    pub(crate) fn ram(&mut self) -> &mut Ram {
        &mut self.cells.ram
    }

    pub(crate) fn reset(&mut self) {
        (self.settings, self.mistimed) = (Settings::default(), !0);
    }

    fn initialise(&mut self, reset_delay: u64, now: u64) {
        let (faults, settings) = (&self.faults, &mut self.settings);
        self.initialisations += 1;
        let too_short = struck!(faults, Defect::SlowReset { us } => us).any(|us| reset_delay < us);
        settings.ready_at = (!too_short).then_some(now + 1000 * reset_delay + INITIALISE_NS);
        settings.matched_ohms = struck!(faults, Defect::Mismatch { ohms } => low_word(ohms))
            .next()
            .unwrap_or(MATCHED_TERMINATION);
        settings.eyes = self.healthy_eyes.clone();
        for (lane, taps) in struck!(faults,
            Defect::NoWindow { lane } => (lane, 0),
            Defect::Marginal { lane, taps } => (lane, taps),
            Defect::TrainingFlaky { lane, every } if self.initialisations.is_multiple_of(every) => (lane, 0),
        ) {
            let eye = &mut settings.eyes[index(lane)];
            eye.end = eye.end.min(eye.start + low_word(taps));
        }
    }

    fn is_in_window(&self, lane: usize) -> bool {
        let Settings { eyes, matched_ohms, pads, delays, .. } = &self.settings;
        let mismatch = Pads::TERMINATION.read(*pads).abs_diff(*matched_ohms)
            + Pads::DRIVE.read(*pads).abs_diff(MATCHED_DRIVE);
        let lost = mismatch / OHMS_PER_TAP;
        eyes[lane].start + lost <= delays[lane] && delays[lane] + lost < eyes[lane].end
    }

    fn is_ready(&self, now: u64) -> bool {
        self.settings.ready_at.is_some_and(|ready| ready <= now)
    }

    /// Whether each access reaches the right cells unchanged.
    fn is_transparent(&self) -> bool {
        self.mistimed == 0 && self.wiring_is_sound
    }

    fn is_perfect(&self) -> bool {
        self.is_transparent() && self.cells.are_sound()
    }

    /// Gives the guest plain RAM whenever no access would be changed on its way.
    pub(crate) fn update_mapping(&mut self, host: &mut dyn Host, now: u64) {
        let training = Control::TRAINING.is_set(self.settings.control);
        let plain = self.is_ready(now) && !training && self.is_transparent();
        self.cells.ram.set_plain(host, plain);
    }

    pub(crate) fn read_register(&self, place: Place, now: u64) -> u64 {
        u64::from(match place {
            Place::Single(hsi::Ddr::CONTROL) => self.settings.control,
            Place::Single(hsi::Ddr::STATUS) => self.is_ready(now).into(),
            Place::Single(_) => self.settings.pads,
            Place::Element { index: lane, .. } => self.settings.delays[lane],
        })
    }

    pub(crate) fn write_register(&mut self, place: Place, value: u32, now: u64) {
        let training = Control::TRAINING.is_set(self.settings.control);
        match place {
            Place::Single(hsi::Ddr::CONTROL) => {
                if !Control::ENABLE.is_set(value) {
                    self.settings.ready_at = None;
                } else if !Control::ENABLE.is_set(self.settings.control) {
                    self.initialise(Control::RESET_DELAY.read(value).into(), now);
                }
                self.settings.control = value & 0xffff_0003;
            }
            Place::Single(hsi::Ddr::PADS) if training => self.settings.pads = value & 0xffff,
            Place::Element { index: lane, .. } if training => {
                self.settings.delays[lane] = Delay::TAP.read(value)
            }
            _ => {}
        }
        self.mistimed =
            u64::from_le_bytes(std::array::from_fn(
                |lane| if self.is_in_window(lane) { 0 } else { 0xff },
            ));
    }

    /// The offsets of the bytes that an access covers, if the DRAM can answer it.
    fn span(&self, address: u64, length: usize, now: u64) -> Result<Range<u64>, BusError> {
        let start = address.checked_sub(map::DDR.start).ok_or(BusError)?;
        let end = start.checked_add(length as u64).filter(|&end| end <= map::DDR_BYTES);
        Ok(start..end.filter(|_| self.is_ready(now)).ok_or(BusError)?)
    }

    /// A read that bypasses the cache model.
    pub(crate) fn read(
        &mut self,
        address: u64,
        bytes: &mut [u8],
        now: u64,
    ) -> Result<(), BusError> {
        let span = self.span(address, bytes.len(), now)?;
        if self.is_perfect() {
            bytes.copy_from_slice(self.cells.ram.bytes(span.start, bytes.len()));
            return Ok(());
        }
        for Beat { offset, lanes, part } in beats(span) {
            let stored =
                wiring::decode(&self.faults, offset).map_or(!0, |at| self.cells.read(at, now));
            let word =
                wiring::data_lines(&self.faults, stored) ^ self.noise.u64(..) & self.mistimed;
            bytes[part].copy_from_slice(&word.to_le_bytes()[lanes]);
        }
        Ok(())
    }

    /// A write that bypasses the cache model.
    pub(crate) fn write(&mut self, address: u64, bytes: &[u8], now: u64) -> Result<(), BusError> {
        let span = self.span(address, bytes.len(), now)?;
        if self.is_perfect() {
            self.cells.ram.write(span.start, bytes);
            return Ok(());
        }
        for Beat { offset, lanes, part } in beats(span) {
            let (mut word, mut mask) = ([0; 8], [0; 8]);
            word[lanes.clone()].copy_from_slice(&bytes[part]);
            mask[lanes].fill(0xff);
            let word = wiring::data_lines(&self.faults, u64::from_le_bytes(word));
            let mask = wiring::mask_lines(&self.faults, u64::from_le_bytes(mask));
            if let Some(at) = wiring::decode(&self.faults, offset) {
                self.cells.write(at, word, mask, now);
            }
        }
        Ok(())
    }

    /// Starts the cache model, unless DMA is coherent or it has started.
    pub(crate) fn start_cache(&mut self) {
        if let Some(cache) = self.cache.as_mut().filter(|_| !self.cache_has_started) {
            cache.start(&self.cells.ram);
            self.cache_has_started = true;
        }
    }

    pub(crate) fn cache_has_started(&self) -> bool {
        self.cache_has_started
    }

    /// The cache, the cells and the offset for an access that the cache model applies to. It does
    /// only while the DRAM is perfect, since the faults of lines and cells act on the CPU's bytes.
    fn cached(
        &mut self,
        address: u64,
        length: usize,
        now: u64,
    ) -> Option<(&mut Cache, &mut Ram, usize)> {
        let span = self
            .span(address, length, now)
            .ok()
            .filter(|_| self.cache_has_started && self.is_perfect())?;
        Some((self.cache.as_mut()?, &mut self.cells.ram, index(span.start)))
    }

    pub(crate) fn maintain(&mut self, step: Maintenance, line: u64, length: usize, now: u64) {
        if let Some((cache, cpu, offset)) = self.cached(line, length, now) {
            cache.maintain(step, offset..offset + length, cpu);
        }
    }

    pub(crate) fn dma_read(
        &mut self,
        address: u64,
        bytes: &mut [u8],
        now: u64,
    ) -> Result<(), BusError> {
        let Some((cache, cpu, offset)) = self.cached(address, bytes.len(), now) else {
            return self.read(address, bytes, now);
        };
        cache.device_reads(offset, bytes, cpu);
        Ok(())
    }

    pub(crate) fn dma_write(
        &mut self,
        address: u64,
        bytes: &[u8],
        now: u64,
    ) -> Result<(), BusError> {
        let Some((cache, cpu, offset)) = self.cached(address, bytes.len(), now) else {
            return self.write(address, bytes, now);
        };
        cache.device_writes(offset, bytes, cpu);
        Ok(())
    }
}
