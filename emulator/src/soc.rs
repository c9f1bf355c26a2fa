//! The blocks on one bus. A block without power, a clock or a proper reset does not answer.

use std::ops::Range;

use firstlight_hsi::Geometry;
use firstlight_hsi::registers::{self as hsi, Place, Register, locate};

use crate::bus::{Bus, Request};
use crate::cast::{index, low_word};
use crate::clocks::Clocks;
use crate::ddr::Ddr;
use crate::faults::{Defect, Injected, struck};
use crate::npu::{Npu, SystemMemory};
use crate::observations::Recorder;
use crate::power::Power;
use crate::ram::Ram;
use crate::trace::TraceFile;
use crate::trace::bus::{Monitor, Transaction};
use crate::watchdog::Watchdog;
use crate::{Access, BusError, Config, Host, Maintenance, map};

/// The emulated SoC.
pub struct Soc {
    config: Config,
    power: Power,
    clocks: Clocks,
    ddr: Ddr,
    npu: Npu,
    watchdog: Watchdog,
    /// Whether the watchdog has run out.
    wants_reset: bool,
    bus: Bus,
    /// The clock of each block that is running.
    block_hz: [Option<u64>; 2],
    faults: Injected,
    irq_inputs: IrqInputs,
    /// The SPI that is high.
    irq: Option<u32>,
    deadline: Option<u64>,
    trace: Option<Trace>,
    recorder: Option<Recorder>,
}

/// What the level of the NPU's interrupt line depends on.
#[derive(Clone, Copy, Default, PartialEq)]
struct IrqInputs {
    running: bool,
    requested: bool,
}

struct Trace {
    file: TraceFile,
    monitor: Monitor,
}

/// What the NPU's DMA reaches: our DDR, and through the host everything else.
struct Interconnect<'a> {
    host: &'a mut dyn Host,
    ddr: &'a mut Ddr,
    recorder: Option<&'a mut Recorder>,
    now: u64,
}

/// The CPU's address for a device address, as the bus's `dma-ranges` states it.
fn from_device(address: u64) -> Result<u64, BusError> {
    match map::DDR_FOR_DMA.contains(&address) {
        true => Ok(address - map::DDR_FOR_DMA.start + map::DDR.start),
        false => map::SHARED_WITH_DMA.contains(&address).then_some(address).ok_or(BusError),
    }
}

impl SystemMemory for Interconnect<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        let address = from_device(address)?;
        match map::DDR.contains(&address) {
            true => self.ddr.dma_read(address, bytes, self.now),
            false => self.host.dma_read(address, bytes),
        }
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.recorder.iter_mut().for_each(|recorder| recorder.dma_store(address, bytes));
        let address = from_device(address)?;
        match map::DDR.contains(&address) {
            true => self.ddr.dma_write(address, bytes, self.now),
            false => self.host.dma_write(address, bytes),
        }
    }
}

impl Request {
    fn is_in(self, window: &Range<u64>) -> bool {
        window.contains(&self.address) && self.size as u64 <= window.end - self.address
    }

    fn place(self, window: &Range<u64>, registers: &[Register]) -> Result<Place, BusError> {
        locate(registers, index(self.address - window.start), self.size).ok_or(BusError)
    }

    fn low_word(self) -> Option<u32> {
        self.data.map(low_word)
    }

    fn on_ram(self, ram: &mut Ram) -> u64 {
        let (offset, mut bytes) = (self.address - ram.window.start, [0; 8]);
        match self.data {
            Some(data) => ram.write(offset, &data.to_le_bytes()[..self.size]),
            None => bytes[..self.size].copy_from_slice(ram.bytes(offset, self.size)),
        }
        u64::from_le_bytes(bytes)
    }
}

impl Soc {
    /// A chip with everything off.
    pub fn new(config: Config) -> std::io::Result<Self> {
        for fault in &config.faults {
            fault.check(config.npu).map_err(std::io::Error::other)?;
        }
        Ok(Self {
            power: Power::new(&config),
            clocks: Clocks::new(&config),
            ddr: Ddr::new(&config)?,
            npu: Npu::new(&config)?,
            watchdog: Watchdog::new(&config.injected()),
            wants_reset: false,
            bus: Bus::new(&config.injected(), config.npu),
            recorder: config.observations.as_deref().map(Recorder::create).transpose()?,
            block_hz: [None; 2],
            faults: config.injected(),
            irq_inputs: IrqInputs::default(),
            irq: None,
            deadline: None,
            trace: config
                .trace
                .as_deref()
                .map(TraceFile::create)
                .transpose()?
                .map(|file| Trace { file, monitor: Monitor::default() }),
            config,
        })
    }

    pub(crate) fn geometry(&self) -> Geometry {
        self.config.npu
    }

    /// The memories that the guest may map, by name.
    pub(crate) fn memories(&mut self) -> [(&'static str, &mut Ram); 2] {
        [("ddr", self.ddr.ram()), ("npu-sram", &mut self.npu.sram)]
    }

    /// Its defects, whether they strike or not.
    pub(crate) fn defects(&self) -> impl Iterator<Item = Defect> {
        self.faults.listed()
    }

    /// Switches everything off.
    pub fn reset(&mut self, host: &mut dyn Host) {
        (self.power, self.clocks) = (Power::new(&self.config), Clocks::new(&self.config));
        self.watchdog = Watchdog::new(&self.faults);
        self.advance(host);
    }

    /// Whether its watchdog asks for a reset of the machine.
    pub(crate) fn wants_reset(&self) -> bool {
        self.wants_reset
    }

    /// Catches up with the time, and tells the host what has changed.
    pub fn advance(&mut self, host: &mut dyn Host) {
        let now = host.now();
        self.advance_to(host, now);
    }

    fn advance_to(&mut self, host: &mut dyn Host, now: u64) {
        let hz = |id| self.clocks.hz(id, &self.power, now).filter(|_| self.power.is_running(id));
        self.block_hz = std::array::from_fn(hz);
        if self.block_hz[map::DDR_ID].is_none() {
            self.ddr.reset();
        }
        if self.block_hz[map::NPU_ID].is_some() {
            self.ddr.start_cache();
        }
        let memory =
            &mut Interconnect { host, ddr: &mut self.ddr, recorder: self.recorder.as_mut(), now };
        let deadline = self.npu.advance(self.block_hz[map::NPU_ID], memory, now);
        self.wants_reset = self.watchdog.expiry().is_some_and(|expiry| expiry <= now);
        let expiry = self.watchdog.expiry().filter(|_| !self.wants_reset);
        let deadline = [deadline, self.clocks.next_loss(now), expiry].into_iter().flatten().min();
        if let (Some(Trace { file, .. }), Some(timeline)) =
            (&mut self.trace, &mut self.npu.timeline)
        {
            file.append(&mut timeline.events);
        }
        self.ddr.update_mapping(host, now, self.npu.is_busy(), self.bus.is_sound_to(&map::DDR));
        // Until the first transfer, SRAM has only what the CPU wrote, and its reads need no record.
        let is_recorded = self.recorder.is_some() && self.npu.transfers != 0;
        let is_plain = self.bus.is_sound_to(&self.npu.sram.window) && !is_recorded;
        self.npu.sram.set_plain(host, is_plain && self.block_hz[map::NPU_ID].is_some());
        if std::mem::replace(&mut self.deadline, deadline) != deadline {
            host.set_deadline(deadline);
        }
        let inputs =
            IrqInputs { running: self.block_hz[map::NPU_ID].is_some(), requested: self.npu.irq() };
        if std::mem::replace(&mut self.irq_inputs, inputs) != inputs {
            self.drive_irq(host);
        }
    }

    fn drive_irq(&mut self, host: &mut dyn Host) {
        let (faults, IrqInputs { running, requested }) = (&self.faults, self.irq_inputs);
        let high = (requested && !faults.has(Defect::IrqLost {}))
            || (running && faults.has(Defect::IrqStuck {}));
        let mut wrong_line = struck!(faults, Defect::IrqWrongLine { spi } => low_word(spi));
        let line = high.then(|| wrong_line.next().unwrap_or(map::NPU_SPI));
        let was = std::mem::replace(&mut self.irq, line);
        if was != line {
            self.recorder.iter_mut().for_each(|recorder| recorder.interrupt(line));
            was.inspect(|&spi| host.set_irq(spi, false));
            line.inspect(|&spi| host.set_irq(spi, true));
        }
    }

    /// Whether cache maintenance has any effect yet.
    pub(crate) fn models_the_cache(&self) -> bool {
        self.ddr.cache_has_started()
    }

    /// A core maintains the cache line of `size` bytes at `address`.
    pub fn maintain(&mut self, host: &mut dyn Host, step: Maintenance, address: u64, size: usize) {
        if map::DDR.contains(&address)
            && !self.faults.has(Defect::CacheStepLost { step: step as u64 })
        {
            // A transfer that is due by now comes first.
            let now = host.now();
            if self.deadline.is_some_and(|deadline| deadline <= now) {
                self.advance_to(host, now);
            }
            self.ddr.maintain(step, address, size, now);
        }
    }

    /// A core reads 1 to 8 bytes.
    pub fn read(&mut self, host: &mut dyn Host, address: u64, size: usize) -> Access {
        self.access(host, Request { address, size, data: None })
    }

    /// A core writes 1 to 8 bytes.
    pub fn write(&mut self, host: &mut dyn Host, address: u64, size: usize, value: u64) -> Access {
        self.access(host, Request { address, size, data: Some(value) })
    }

    fn access(&mut self, host: &mut dyn Host, request: Request) -> Access {
        let now = host.now();
        // An access to the DRAM changes nothing else, and a sweep of trapped pages makes very many.
        let is_to_dram = request.is_in(&map::DDR);
        if !is_to_dram || self.deadline.is_some_and(|deadline| deadline <= now) {
            self.advance_to(host, now);
        }
        let mut bus = std::mem::take(&mut self.bus);
        let result = bus.carry(request, &mut |request| self.route(request, now));
        self.bus = bus;
        if request.data.is_some() && !is_to_dram {
            self.advance_to(host, now);
        }
        let has = |defect| request.is_in(&map::NPU) && self.faults.has(defect);
        let access = match result {
            Err(BusError) => Access::BusError,
            Ok(_) if has(Defect::BusHang {}) => Access::Hang,
            Ok(_) if has(Defect::SError {}) => Access::SError,
            Ok(value) => Access::Done(value & u64::MAX >> (64 - 8 * request.size)),
        };
        if let Some(recorder) = &mut self.recorder {
            recorder.access(request.address, request.data.is_none(), access);
        }
        if let Some(Trace { file, monitor }) = &mut self.trace {
            let Request { address, size, data: written } = request;
            monitor.observe(Transaction { time: now, address, size, written, access });
            file.append(&mut monitor.events);
        }
        access
    }

    fn route(&mut self, request: Request, now: u64) -> Result<u64, BusError> {
        let [ddr_runs, npu_runs] = self.block_hz.map(|hz| hz.is_some());
        let npu_runs = npu_runs && !self.faults.has(Defect::Absent {});
        let Request { address, size, data } = request;
        if request.is_in(&map::DDR) {
            let mut bytes = data.unwrap_or(0).to_le_bytes();
            match data {
                Some(_) => self.ddr.write(address, &bytes[..size], now)?,
                None => self.ddr.read(address, &mut bytes[..size], now)?,
            }
            Ok(u64::from_le_bytes(bytes))
        } else if request.is_in(&map::POWER) {
            let place = request.place(&map::POWER, hsi::power::Power::REGISTERS)?;
            if let Some(value) = request.low_word() {
                let clocked =
                    std::array::from_fn(|id| self.clocks.hz(id, &self.power, now).is_some());
                self.power.write(place, value, now, clocked);
            }
            Ok(self.power.read(place, now, self.npu.is_multiplying()))
        } else if request.is_in(&map::WATCHDOG) {
            request.place(&map::WATCHDOG, hsi::watchdog::Watchdog::REGISTERS)?;
            Ok(self.watchdog.access(index(address - map::WATCHDOG.start), request.low_word(), now))
        } else if request.is_in(&map::CLOCKS) && self.power.good_since(map::SOC_RAIL, now).is_some()
        {
            let place = request.place(&map::CLOCKS, hsi::clocks::Clocks::REGISTERS)?;
            if let Some(value) = request.low_word() {
                self.clocks.write(place, value, &self.power, now);
            }
            Ok(self.clocks.read(place, &self.power, now))
        } else if request.is_in(&map::ECC) && ddr_runs {
            request.place(&map::ECC, hsi::ecc::Ecc::REGISTERS)?;
            Ok(self.ddr.access_ecc(index(address - map::ECC.start), request.low_word()))
        } else if request.is_in(&map::TRAFFIC) && ddr_runs {
            request.place(&map::TRAFFIC, hsi::traffic::Traffic::REGISTERS)?;
            let register = index(address - map::TRAFFIC.start);
            Ok(self.ddr.controller.access_traffic(register, request.low_word(), now))
        } else if request.is_in(&map::DDR_CONTROLLER) && ddr_runs {
            let place = request.place(&map::DDR_CONTROLLER, hsi::ddr::Ddr::REGISTERS)?;
            if let Some(value) = request.low_word() {
                self.ddr.controller.write_register(place, value, now);
            }
            Ok(self.ddr.controller.read_register(place, now))
        } else if request.is_in(&map::EXTENSIONS) && npu_runs {
            let place = request.place(&map::EXTENSIONS, hsi::extensions::Extensions::REGISTERS)?;
            Ok(self.npu.access_extensions(place, request.low_word()))
        } else if request.is_in(&map::NPU) && npu_runs {
            let place = request.place(&map::NPU, hsi::npu::Npu::REGISTERS)?;
            if let Some(value) = data {
                self.npu.write(place, value, now);
            }
            Ok(self.npu.read(place))
        } else if request.is_in(&self.npu.iccm.window) && npu_runs {
            Ok(request.on_ram(&mut self.npu.iccm))
        } else if request.is_in(&self.npu.sram.window) && npu_runs {
            Ok(request.on_ram(&mut self.npu.sram))
        } else {
            Err(BusError)
        }
    }
}
