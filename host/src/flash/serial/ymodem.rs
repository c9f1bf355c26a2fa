//! Sends one file by YMODEM, with 1 KiB blocks and CRC-16.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crc::{CRC_16_XMODEM, Crc};

use super::console::Derailed;
use crate::session::NoAnswer;

const SOH: u8 = 0x01;
const STX: u8 = 0x02;
const EOT: u8 = 0x04;
const ACK: u8 = 0x06;
const NAK: u8 = 0x15;
const CAN: u8 = 0x18;
/// Asks for a block with a CRC. U-Boot also sends it in place of a NAK.
const REQUEST: u8 = b'C';

const SHORT: usize = 128;
const LONG: usize = 1024;
const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
const TRIES: usize = 10;
const ANSWER: Duration = Duration::from_secs(10);
/// U-Boot asks for the first block of data only after seconds, but takes it at once.
const PAUSE: Duration = Duration::from_millis(200);

/// The line to the receiver.
pub(crate) trait Line {
    fn send(&mut self, bytes: &[u8]) -> Result<()>;
    /// The next byte, or `None` at the deadline.
    fn byte(&mut self, deadline: Instant) -> Result<Option<u8>>;
    /// How long `bytes` take on the wire.
    fn time_for(&self, bytes: usize) -> Duration;
}

/// Tells `progress` how many bytes have been taken.
pub(crate) fn send(
    line: &mut impl Line,
    name: &str,
    data: &[u8],
    mut progress: impl FnMut(usize),
) -> Result<()> {
    let mut transfer = || {
        answer(line, ANSWER, &[REQUEST])?;
        deliver(line, &block(0, format!("{name}\0{} ", data.len()).as_bytes(), SHORT))?;
        answer(line, PAUSE, &[REQUEST])?;
        for (index, piece) in (1_usize..).zip(data.chunks(LONG)) {
            deliver(line, &block(index.to_le_bytes()[0], piece, LONG))?;
            progress(data.len().min(index * LONG));
        }
        deliver(line, &[EOT])?;
        answer(line, ANSWER, &[REQUEST])?;
        // A header without a name ends the batch.
        deliver(line, &block(0, &[], SHORT))
    };
    transfer().inspect_err(|_| {
        // This gives the receiver its prompt back, if the line still works.
        let _ = line.send(&[CAN; 5]);
    })
}

fn block(number: u8, data: &[u8], size: usize) -> Vec<u8> {
    let mut block = vec![if size == SHORT { SOH } else { STX }, number, !number];
    block.extend(data);
    block.resize(3 + size, 0);
    block.extend(CRC.checksum(&block[3..]).to_be_bytes());
    block
}

fn deliver(line: &mut impl Line, block: &[u8]) -> Result<()> {
    let mut silences = 0;
    for _ in 0..TRIES {
        line.send(block)?;
        match answer(line, ANSWER + line.time_for(block.len()), &[ACK, NAK, REQUEST])? {
            Some(ACK) => return Ok(()),
            Some(_) => {}
            None if silences == 1 => {
                bail!(Derailed { why: "U-Boot stopped answering".into(), is_silent: true })
            }
            None => silences += 1,
        }
    }
    bail!(NoAnswer(format!(
        "one block was damaged {TRIES} times: check the wires, and that the adapter can do this baud rate"
    )))
}

/// The first of the `expected` bytes to arrive.
fn answer(line: &mut impl Line, max_wait: Duration, expected: &[u8]) -> Result<Option<u8>> {
    let deadline = Instant::now() + max_wait;
    loop {
        match line.byte(deadline)? {
            // Text means that it has left loady, and would take more blocks for commands.
            Some(CAN | b'\n') => {
                let why = "the board was reset, or U-Boot gave up the transfer".into();
                bail!(Derailed { why, is_silent: false })
            }
            Some(byte) if !expected.contains(&byte) => {}
            answer => return Ok(answer),
        }
    }
}
