//! `firstlight asm` and `disasm`: NPU programs as text, and as they lie in ICCM.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use firstlight_hsi::assembler::assemble;
use firstlight_hsi::instruction::{INSTRUCTION_BYTES, Instruction};

use crate::terminal::print_line;

const MAX_BYTES: u64 = 16 << 20;

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let result = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    result.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "{} is larger than {} MiB",
        path.display(),
        MAX_BYTES >> 20
    );
    Ok(bytes)
}

/// Reports every mistake, and writes nothing if there is one.
pub fn asm(source: &Path, output: &Path) -> Result<()> {
    const MAX_SHOWN: usize = 20;
    let overwrites = same_file::is_same_file(source, output).unwrap_or(false);
    ensure!(!overwrites, "{} is the source, and would be overwritten", output.display());
    let (bytes, mut program, mut mistakes) = (read(source)?, Vec::new(), 0);
    for result in assemble(&String::from_utf8_lossy(&bytes)) {
        match result {
            Ok(encoded) => program.extend(encoded),
            Err(mistake) => {
                mistakes += 1;
                if mistakes <= MAX_SHOWN {
                    eprintln!(
                        "{}:{}",
                        source.display(),
                        mistake.to_string().replace(char::is_control, "?")
                    );
                }
            }
        }
    }
    ensure!(mistakes == 0, "{mistakes} lines of {} have mistakes", source.display());
    ensure!(!program.is_empty(), "{} has no instructions", source.display());
    std::fs::write(output, program).with_context(|| format!("cannot write {}", output.display()))
}

pub fn disasm(path: &Path) -> Result<()> {
    let bytes = read(path)?;
    let (program, rest) = bytes.as_chunks();
    ensure!(
        rest.is_empty() && !program.is_empty(),
        "{} is not whole instructions of {INSTRUCTION_BYTES} bytes",
        path.display()
    );
    for (index, encoded) in program.iter().enumerate() {
        let instruction = Instruction::decode(encoded)
            .with_context(|| format!("{}: instruction {index}", path.display()))?;
        print_line(format_args!("{instruction}  ; {index}"))?;
    }
    Ok(())
}
