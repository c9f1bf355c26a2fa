//! What a running test is lent: the log, the devices, DRAM and the PMU.

use core::any::Any;
use core::cell::{Cell, RefMut};
use core::fmt::Display;
use core::ops::Range;

use firstlight_boot::mmu::{self, Kind};
use firstlight_platform::{Board, Device, bytes_in};
use firstlight_protocol::cause::harness::Unclassified;
use firstlight_protocol::cause::{self, Cause, Describe};
use firstlight_protocol::data::Data;
use firstlight_protocol::log::Line;
use firstlight_protocol::options::Options;
use firstlight_protocol::{DeviceRole, Number, is_name};

use super::devices::Devices;
use super::dram::{Lease, banks};
use super::ecc;
use super::part::{Lack, Part};
use super::slot::MemoryCoverage;
use crate::dma::{Buffer, Element};
use crate::hal::{
    Clocks, DdrController, EccError, JobCounts, MatmulEngine, Power, Powered, Result, Unsupported,
};
use crate::memory::{Dram, cpu_address, cpu_range};
use crate::pmu::Pmu;
use crate::time::{Duration, Instant, alarm, keep_alive};
use crate::{config, console};

/// Logs a cause's `# error` line and its `# cause` line. It needs no heap.
pub(super) fn log_cause(test: &str, cause: &dyn Describe) {
    console::write(Line::Error(test, format_args!("{}", cause::sentence(cause))));
    console::write(Line::Comment(format_args!("{}", cause::comment(test, cause))));
}

/// A running test's way to the log and the hardware.
pub struct Context<'a> {
    name: &'static str,
    devices: &'a Devices,
    options: &'a Options<'a>,
    failed: Cell<bool>,
    ecc_errors: Cell<u8>,
    dram: Lease,
}

impl<'a> Context<'a> {
    pub(super) fn new(name: &'static str, devices: &'a Devices, options: &'a Options<'a>) -> Self {
        Self {
            name,
            devices,
            options,
            failed: Cell::new(false),
            ecc_errors: Cell::new(0),
            dram: Lease::new(name),
        }
    }

    /// Whether the test logged an error, and its use of DRAM.
    pub(super) fn finish(self) -> (bool, Lease) {
        (self.failed.get(), self.dram)
    }

    /// The test's name in the log, with its device if the board has several in that role.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The boot options, such as whether the long form of each test is wanted.
    pub fn options(&self) -> &Options<'a> {
        self.options
    }

    /// The device tree.
    pub fn board(&self) -> Board<'static> {
        self.devices.board
    }

    /// Logs something that the test found.
    pub fn info(&self, text: impl Display) {
        console::write(Line::Info(self.name, format_args!("{text}")));
    }

    /// Logs a bulk result. The test gets time for each line.
    pub fn data(&self, name: &str, bytes: &[u8]) {
        for line in Data::lines(self.name, name, bytes) {
            self.allow(Duration::from_secs(2));
            console::write(Line::Comment(format_args!("{line}")));
        }
    }

    /// What the loader passed as the initrd.
    pub fn initrd(&self) -> Result<Option<&'static [u8]>> {
        let Some(range) =
            self.board().initrd().filter(|range| range.start != 0 && !range.is_empty())
        else {
            return Ok(None);
        };
        let range = cpu_range(&range);
        mmu::map(range.clone(), Kind::Constant)?;
        // SAFETY: it stays mapped for reading, and no test is given its pages.
        Ok(Some(unsafe {
            core::slice::from_raw_parts(
                core::ptr::with_exposed_provenance(range.start),
                range.len(),
            )
        }))
    }

    /// Logs how far a long test has come. It is not kept in the reports.
    pub fn progress(&self, text: impl Display) {
        console::write(Line::Comment(format_args!("progress {} {text}", self.name)));
    }

    /// Logs a typed [cause](crate::cause) and its sentence. The test goes on, and will fail.
    #[inline(always)]
    pub fn report(&self, cause: impl Into<Cause>) {
        self.report_owned(cause.into());
    }

    #[inline(never)]
    fn report_owned(&self, cause: Cause) {
        self.fail(&cause);
    }

    /// Logs something wrong as plain text, whose cause is unclassified. The test goes on, and will fail.
    pub fn error(&self, text: impl Display) {
        self.fail(&Unclassified { text: &text });
    }

    pub(super) fn fail(&self, cause: &dyn Describe) {
        self.failed.set(true);
        log_cause(self.name, cause);
    }

    /// Logs a figure. `name` is in `[a-z0-9_.]`; `unit` is empty for a count.
    pub fn metric(&self, name: &str, value: impl Into<Number>, unit: &str) {
        match is_name(name) {
            true => {
                console::write(Line::Metric { test: self.name, name, value: value.into(), unit })
            }
            false => self.error(format_args!("the metric name '{name}' is not in [a-z0-9_.]")),
        }
    }

    /// Gives the test `time` from now, in place of what is left of its limit.
    pub fn allow(&self, time: Duration) {
        keep_alive();
        alarm::set_deadline(Some(Instant::deadline(time)));
    }

    /// Checks that the image's code and constants and the device tree are as they were at the start.
    pub fn check_image(&self) -> Result<()> {
        Ok(self.devices.integrity.check()?)
    }

    /// Fails the test for each error that ECC has logged in its DRAM, and passes those to `each`.
    pub(crate) fn check_ecc(&self, each: &dyn Fn(EccError)) {
        if config::DDR_MONITORS && self.dram.is_mapped() {
            ecc::take_errors(self.devices, &mut |error, cause| {
                if self.ecc_errors.get() < ecc::MOST_ERRORS {
                    self.ecc_errors.update(|count| count + 1);
                    self.report(cause);
                }
                each(error);
            });
        }
    }

    /// Notes how many distinct bytes have had their cells tested, for the verdict.
    pub(crate) fn tested_memory(&self, bytes: u64) {
        self.devices.given_memory().update(|it| MemoryCoverage { tested: bytes, ..it });
    }

    /// The bytes of the device tree.
    pub(crate) fn device_tree(&self) -> &'static [u8] {
        self.devices.handover.device_tree
    }

    /// The exception level that the image was entered at.
    pub(crate) fn entry_level(&self) -> u8 {
        self.devices.handover.entry_level
    }

    /// Runs `work`, and logs its `instructions` and `cycles`, or why one is unavailable.
    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let (result, counts) = match Pmu::detect() {
            Ok(pmu) => pmu.measure(work),
            Err(why) => {
                self.info(format_args!("instructions and cycles unavailable: {why}"));
                return work();
            }
        };
        for (name, count) in [("instructions", counts.instructions()), ("cycles", counts.cycles)] {
            match count {
                Ok(count) => self.metric(name, count, ""),
                Err(why) => self.info(format_args!("{name} unavailable: {why}")),
            }
        }
        result
    }

    /// Logs what an accelerator counted during a job.
    pub fn job_metrics(&self, counts: JobCounts) {
        if counts.cycles != 0 {
            self.metric("npu_cycles", counts.cycles, "");
        }
        self.metric("macs", counts.macs, "");
        self.metric("ddr_bytes", counts.ddr_bytes, "B");
        if let Some(percent) = Number::ratio(100 * counts.macs, counts.cycles * counts.peak_macs, 2)
        {
            self.metric("utilisation", percent, "%");
            self.metric("peak_macs", counts.peak_macs, "");
        }
    }

    /// The power controller.
    pub fn power(&self) -> Result<RefMut<'_, dyn Power>> {
        self.devices.lend_given()
    }

    /// The clock controller.
    pub fn clocks(&self) -> Result<RefMut<'_, dyn Clocks>> {
        self.devices.lend_given()
    }

    /// The DDR controller, powered and clocked.
    pub fn ddr_controller(&self) -> Result<RefMut<'_, dyn DdrController>> {
        self.devices.lend_given()
    }

    /// The accelerator, powered and clocked.
    pub fn engine(&self) -> Result<RefMut<'_, dyn MatmulEngine>> {
        self.devices.lend_given()
    }

    /// The accelerator as its own driver's type. If it has another driver, the error skips the test.
    pub fn engine_as<T: MatmulEngine>(&self) -> Result<RefMut<'_, T>> {
        let driver =
            RefMut::filter_map(self.engine()?, |engine| (engine as &mut dyn Any).downcast_mut());
        driver.map_err(|_| Unsupported("the accelerator has another driver").into())
    }

    /// The accelerator's node in the device tree.
    pub fn engine_node(&self) -> Result<&Device<'static>> {
        Ok(&self.devices.given(DeviceRole::Accelerator).ok_or(Lack(Part::MatmulEngine))?.node)
    }

    /// The node with this `compatible` string: that of the test's own device, or else the first.
    pub fn node(&self, compatible: &'static str) -> Result<Device<'static>> {
        let part = Part::Compatible(compatible);
        let own = self.devices.each(self.devices.given).find(|slot| slot.is(part));
        let first = || self.board().find(|node| node.is_compatible(compatible));
        Ok(own.map(|slot| slot.node.clone()).or_else(first).ok_or(Lack(part))?)
    }

    /// Switches on a device's power domain and clock, and releases its isolation and reset. This is
    /// the way to a device that fits no [`Role`](crate::hal::Role).
    ///
    /// ```no_run
    /// use firstlight_firmware::hal::prelude::*;
    /// use firstlight_firmware::prelude::*;
    ///
    /// register_test!(Test::new("ext.fuses", fuses).on(&[Part::Compatible("acme,fuses")]));
    ///
    /// fn fuses(t: &Context<'_>) -> Outcome {
    ///     let node = t.node("acme,fuses")?;
    ///     // SAFETY: the block starts with this register.
    ///     let lot: &ReadOnly<u32> = unsafe { t.switch_on(&node)?.registers(0)? };
    ///     ensure!(lot.get() != 0, "the fuses are blank");
    ///     Ok(())
    /// }
    /// ```
    pub fn switch_on<'n>(&self, node: &'n Device<'static>) -> Result<Powered<'n>> {
        self.devices.switch_on(node)
    }

    /// All free DRAM, uncached: that of the DDR controller, or on a board without one, of `/memory`.
    pub fn dram(&self) -> Result<Dram<'_>> {
        self.dram.whole(self.devices, &self.options.exclude)
    }

    /// How many bytes of DRAM the test gets, free or not.
    pub(crate) fn dram_size(&self) -> Result<u64> {
        self.dram.size(self.devices, &self.options.exclude)
    }

    /// How many bytes of DRAM the board has, once a test has asked each controller for its DRAM.
    pub(crate) fn total_dram_size(&self) -> Result<Option<u64>> {
        let mut total = self.dram_size()?;
        if config::SEVERAL_DEVICES {
            let controllers = self.devices.in_role(DeviceRole::Ddr);
            if self.devices.each(controllers).any(|slot| slot.memory.get().present.is_none()) {
                return Ok(None);
            }
            total = bytes_in(&banks(self.devices, controllers)?);
        }
        self.devices.has_sized_memory.set(true);
        Ok(Some(total))
    }

    /// The free parts of the DRAM that the test's buffers can be in.
    pub fn buffer_ranges(&self) -> Result<&[Range<u64>]> {
        self.dram.buffer_ranges(self.devices, &self.options.exclude)
    }

    /// A poisoned buffer in DRAM, for a device to fill.
    pub fn buffer<T: Element>(&self, length: usize) -> Result<Buffer<'_, T>> {
        self.dram.buffer(self.devices, &self.options.exclude, length)
    }

    /// A small buffer `offset` bytes after the test's first one, if DRAM goes that far.
    pub fn buffer_at<T: Element>(&self, offset: usize, length: usize) -> Option<Buffer<'_, T>> {
        self.dram.skip_to(offset).then(|| self.buffer(length).ok())?
    }

    /// A buffer whose guard starts at `address`, if that is a multiple of 256, and it and all that
    /// follows are in [`buffer_ranges`](Self::buffer_ranges) and unused.
    pub fn buffer_from<T: Element>(&self, address: u64, length: usize) -> Option<Buffer<'_, T>> {
        self.buffer_ranges().ok().and_then(|_| self.dram.place(cpu_address(address), length))
    }

    /// A buffer in DRAM with a copy of `data`.
    pub fn buffer_of<T: Element>(&self, data: &[T]) -> Result<Buffer<'_, T>> {
        let mut buffer = self.buffer(data.len())?;
        buffer.copy_from_slice(data);
        Ok(buffer)
    }
}
