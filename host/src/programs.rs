//! NPU programs as text, and as they lie in ICCM.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use firstlight_emulator::extensions::Extension;
use firstlight_hsi::Geometry;
use firstlight_hsi::assembler::assemble_for;
use firstlight_hsi::extension::Call;
use firstlight_hsi::instruction::{Encoded, INSTRUCTION_BYTES, Instruction};

use crate::extensions::Extensions;
use crate::notice::tell;
use crate::{input, output};

const MAX_SOURCE: u64 = 16 << 20;
/// The most that `asm` writes, and so the most that `disasm` has to read. The longest source gives
/// less, unless it uses an extension with a very short form.
const MAX_PROGRAM: u64 = 64 << 20;

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    input::read(path, limit).with_context(|| format!("cannot read {}", path.display()))
}

/// Assembles `source` into `output`. It sends a notice for each mistake, and then writes nothing.
pub fn asm(source: &Path, output: &Path, extensions: &Extensions, npu: Geometry) -> Result<()> {
    output::product(
        output,
        &assembled(source, &read(source, MAX_SOURCE)?, extensions.load()?, npu)?,
    )
}

/// The instructions in a file of either form. Every assembled one has a reserved second byte of 0,
/// which neither UTF-8 text nor a byte-order mark has.
pub(crate) fn load(path: &Path, extensions: &Extensions, npu: Geometry) -> Result<Vec<u8>> {
    let bytes = read(path, MAX_SOURCE)?;
    if bytes.get(1) == Some(&0) {
        instructions(path, &bytes)?;
        Ok(bytes)
    } else {
        assembled(path, &bytes, extensions.load()?, npu)
    }
}

fn instructions<'a>(path: &Path, bytes: &'a [u8]) -> Result<&'a [Encoded]> {
    let (program, rest) = bytes.as_chunks();
    ensure!(
        rest.is_empty() && !program.is_empty(),
        "{} is not whole instructions of {INSTRUCTION_BYTES} bytes",
        path.display()
    );
    Ok(program)
}

/// Sends notices of the first mistakes, with their lines and columns.
fn assembled(
    source: &Path,
    bytes: &[u8],
    extensions: &[Extension],
    npu: Geometry,
) -> Result<Vec<u8>> {
    const MAX_SHOWN: usize = 20;
    let (mut program, mut mistakes) = (Vec::new(), 0);
    let opcodes = Vec::from_iter(extensions.iter().map(|extension| &extension.opcode));
    for result in assemble_for(&input::text(bytes), &opcodes, npu) {
        match result {
            Ok(encoded) => program.extend(encoded),
            Err(mistake) => {
                mistakes += 1;
                if mistakes <= MAX_SHOWN {
                    tell!("{}:{mistake}", source.display());
                }
            }
        }
        ensure!(
            program.len() as u64 <= MAX_PROGRAM,
            "{} gives more than {} MiB of instructions",
            source.display(),
            MAX_PROGRAM >> 20
        );
    }
    ensure!(mistakes == 0, "{} has mistakes, on {mistakes} of its lines", source.display());
    ensure!(!program.is_empty(), "{} has no instructions", source.display());
    Ok(program)
}

/// Gives each instruction of an assembled program to `print`, as a line of assembly.
pub fn disasm(
    path: &Path,
    extensions: &Extensions,
    npu: Geometry,
    print: impl Fn(String) -> Result<()>,
) -> Result<()> {
    let (bytes, extensions) = (read(path, MAX_PROGRAM)?, extensions.load()?);
    for (index, encoded) in instructions(path, &bytes)?.iter().enumerate() {
        let place = || format!("{}: instruction {index}", path.display());
        let opcode = match Call::decode(encoded) {
            None => Instruction::decode(encoded).with_context(place)?.operation.opcode(),
            Some(_) => {
                let mut opcodes = extensions.iter().map(|extension| &extension.opcode);
                opcodes.find(|opcode| opcode.accepts(encoded)).with_context(|| {
                    format!("{}: the opcode {:#x} is an extension's: load those that it was assembled with, in that order", place(), encoded[0])
                })?
            }
        };
        print(format!("{}  ; {index}", opcode.disassemble(encoded, npu)))?;
    }
    Ok(())
}
