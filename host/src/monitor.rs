//! Follows a board's log on a serial port.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::image::Image;
use crate::live::{self, End, Limits, SILENCE};
use crate::log::{InputLine, Reader};
use crate::notice::tell;
use crate::output::Log;
use crate::port::Port;
use crate::report::Report;
use crate::reporter::{Reporter, Reporting};
use crate::symbols;

/// How long the user has to switch the board on, unless there is a `--timeout`.
pub(crate) const POWER_ON: Duration = Duration::from_secs(60);

/// A board's serial console.
pub struct Serial<'a> {
    /// The port, such as `/dev/ttyUSB0`.
    pub port: &'a str,
    /// Its baud rate.
    pub baud: u32,
    /// The limit for the whole session. Without one, only silence ends it early.
    pub timeout: Option<Duration>,
}

/// Waits for a boot, and shows each line to `watch`. If there is an `image_path`, the log has to be
/// from that image.
pub fn monitor(
    serial: &Serial<'_>,
    image_path: Option<&Path>,
    reporting: &Reporting,
    watch: impl FnMut(InputLine<'_>) -> Result<()>,
) -> Result<Report> {
    let (name, image) = (serial.port, Image::load(image_path)?);
    let build = symbols::expected_build(image_path, &image)?;
    let mut reporter = Reporter::new(reporting, &image)?;
    let port = Port::open(name, serial.baud)?;
    reporter.log.iter_mut().for_each(Log::begin);
    tell!(
        "firstlight: listening on {name} at {} baud; switch the board on, or reset it",
        serial.baud
    );
    let limits = Limits::new(serial.timeout, POWER_ON, SILENCE);
    let advice = "text arrived, but no log: check that the board boots the image, and with \
                  `firstlight probe` that the image has a driver for its console";
    listen(port, &limits, reporter.criteria.reader(build), reporter, advice, watch)
}

/// Follows the port to the end of a run. `advice` is for a board that
/// sends text, but no log.
pub(crate) fn listen(
    mut port: Port,
    limits: &Limits,
    mut reader: Reader,
    mut reporter: Reporter<'_>,
    advice: &str,
    watch: impl FnMut(InputLine<'_>) -> Result<()>,
) -> Result<Report> {
    // A boot ROM may use another rate than the loader, so noise is no reason to stop.
    let mut warned = false;
    let next = |max_wait| {
        if !warned && let Some(warning) = port.wrong_baud_rate() {
            tell!("firstlight: {warning}");
            warned = true;
        }
        port.next(max_wait)
    };
    let end = live::follow(next, limits, &mut reader, reporter.log.as_mut(), watch)?;
    let boots = reader.boots();
    let mut boot = match &end {
        End::Over => reader.finish(""),
        End::Early(cause) => reader.finish(cause),
        End::Closed => reader.finish(&port.gone()),
    };
    if let (End::Early(_), 0, Some(problem)) = (end, boots, &mut boot.problem) {
        *problem += &format!("; {}", port.diagnosis(advice));
    }
    Ok(reporter.finish(boot, boots))
}
