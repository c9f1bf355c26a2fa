//! Gets a file into the board's RAM, compressed if U-Boot can unpack it.

use std::io::Write;

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use lzma_rust2::{LzmaOptions, LzmaWriter};

use super::console::{Console, UNKNOWN_COMMAND};
use super::ymodem::{self, Line};
use crate::flash::CRC_32;
use crate::notice::tell;
use crate::session::NoAnswer;

const READY: &str = "Ready for binary";

/// A file, and where it goes in the board's memory.
pub(super) struct Load<'a> {
    pub name: &'static str,
    pub bytes: &'a [u8],
    pub address: u64,
}

/// A format that U-Boot may be able to unpack.
#[derive(Clone, Copy)]
pub(super) enum Packing {
    Lzma,
    Gzip,
}

impl Packing {
    /// The best that this U-Boot has a command for.
    pub(super) fn best(console: &mut Console<'_, '_>) -> Result<Option<Self>> {
        for packing in [Self::Lzma, Self::Gzip] {
            if console.has(packing.command())? {
                return Ok(Some(packing));
            }
        }
        Ok(None)
    }

    fn command(self) -> &'static str {
        match self {
            Self::Lzma => "lzmadec",
            Self::Gzip => "unzip",
        }
    }

    pub(super) fn pack(self, bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Lzma => {
                // Instructions are four bytes long, so a byte's place in its word predicts it best.
                let options = LzmaOptions {
                    lc: 2,
                    lp: 2,
                    pb: 2,
                    nice_len: 128,
                    ..LzmaOptions::with_preset(6)
                };
                let mut writer =
                    LzmaWriter::new_use_header(Vec::new(), &options, Some(bytes.len() as u64))?;
                writer.write_all(bytes)?;
                writer.finish()?
            }
            Self::Gzip => {
                let mut writer = GzEncoder::new(Vec::new(), Compression::best());
                writer.write_all(bytes)?;
                writer.finish()?
            }
        })
    }

    /// Has U-Boot unpack what was sent to `from`, and verifies the result.
    pub(super) fn unpack(
        self,
        console: &mut Console<'_, '_>,
        from: u64,
        to: &Load<'_>,
    ) -> Result<()> {
        let (command, room) = (self.command(), to.bytes.len() + 1);
        let said = console.command(&format!("{command} {from:#x} {:#x} {room:#x}", to.address))?;
        verify(console, to, said.contains(&format!("size: {} ", to.bytes.len())))
    }
}

/// Sends a file and verifies it. Returns false if U-Boot has no `loady`.
pub(super) fn send(console: &mut Console<'_, '_>, load: &Load<'_>) -> Result<bool> {
    let &Load { name, bytes, address } = load;
    match console.begin(&format!("loady {address:#x}"), &[READY])? {
        Ok(()) => console.skip_line_with(READY)?,
        Err(said) if said.contains(UNKNOWN_COMMAND) => return Ok(false),
        Err(said) => bail!("U-Boot refused loady:\n{said}"),
    }
    let seconds = console.time_for(bytes.len()).as_secs_f64().ceil();
    tell!(
        "firstlight: sending {name}, {} bytes, to {address:#x}: {seconds} s on the wire",
        bytes.len()
    );
    let mut shown = 0;
    let progress = |sent| {
        let fifths = sent * 5 / bytes.len();
        if std::mem::replace(&mut shown, fifths) < fifths {
            tell!("firstlight: {}%", fifths * 20);
        }
    };
    ymodem::send(console, name, bytes, progress).with_context(|| format!("cannot send {name}"))?;
    let said = console.finish()?;
    verify(console, load, said.contains(&format!("= {} Bytes", bytes.len()))).map(|()| true)
}

/// `is_whole` says whether U-Boot has reported the right size.
fn verify(console: &mut Console<'_, '_>, load: &Load<'_>, is_whole: bool) -> Result<()> {
    let &Load { name, bytes, address } = load;
    let sum = console.command(&format!("crc32 {address:#x} {:#x}", bytes.len()))?;
    let is_same = sum.contains(&format!("==> {:08x}", CRC_32.checksum(bytes)));
    if !(is_same || is_whole && sum.contains(UNKNOWN_COMMAND)) {
        bail!(NoAnswer(format!(
            "{name} does not read back as it was sent: the RAM at {address:#x} is faulty or in use; try another --load-addr"
        )));
    }
    Ok(())
}
