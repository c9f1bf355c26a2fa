//! Follows the log of a board that boots the image by itself.

use std::path::Path;

use anyhow::Result;
use firstlight_protocol::checkpoint::Checkpoint;

use crate::image::Image;
use crate::log::InputLine;
use crate::report::Report;
use crate::reporter::{Reporter, Reporting};
use crate::session::{BoardState, Link, Loader, POWER_ON, Serial};
use crate::symbols;

/// The board's own loader, which needs no help.
struct Unattended;

impl Loader for Unattended {
    const IS_BANNER: fn(&str) -> bool = |_| false;

    fn resumes(&self) -> bool {
        false
    }

    fn advice(&self) -> &'static str {
        "text arrived, but no log: check that the board boots the image, and with \
         `firstlight probe` that the image has a driver for its console"
    }

    fn load(&mut self, _: &mut Link<'_>, _: BoardState, _: Option<&Checkpoint>) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

/// Waits for a boot, and shows each line to `watch`. If there is an `image_path`, the log has to be
/// from that image.
pub fn monitor(
    serial: &Serial<'_>,
    image_path: Option<&Path>,
    reporting: &Reporting,
    watch: impl FnMut(InputLine<'_>) -> Result<()>,
) -> Result<Report> {
    let image = Image::load(image_path)?;
    let build = symbols::expected_build(image_path, &image)?;
    let link = Link::open(serial, Reporter::new(reporting, &image)?, POWER_ON, "listening")?;
    link.run(&mut Unattended, serial.boots, build, watch)
}
