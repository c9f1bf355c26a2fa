//! Custom instructions, from shared libraries written against `firstlight-extension.h`.

mod call;
mod descriptor;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use firstlight_extension::abi::FlCall;
use firstlight_hsi::Geometry;
use firstlight_hsi::extension::{Access, BUFFERS, MAX_EXTENSIONS, Uuid};
use firstlight_hsi::instruction::{EXTENSION_OPCODES, OPCODES, Opcode};

pub(crate) use self::call::Results;

/// One loaded extension. Its library is never unloaded.
pub struct Extension {
    /// Its library.
    pub path: PathBuf,
    /// Its name, its opcode and its operands.
    pub opcode: Opcode,
    /// Its major, minor and patch version.
    pub version: [u16; 3],
    /// The most that one of its instructions takes.
    pub needs: Quotas,
    pub(crate) uuid: Uuid,
    pub(crate) attributes: u16,
    pub(crate) access: [Access; BUFFERS],
    /// Its self-tests, as the device gives them.
    pub(crate) vectors: Vec<u8>,
    verify: unsafe extern "C" fn(&FlCall) -> i32,
    cycles: unsafe extern "C" fn(&FlCall) -> u64,
    execute: unsafe extern "C" fn(&FlCall) -> i32,
}

/// Limits on one instruction of an extension.
#[derive(Clone, Copy, Debug)]
pub struct Quotas {
    /// The bytes of its context.
    pub context: u32,
    /// The bytes of its buffers.
    pub sram: u32,
    /// Its cycles.
    pub cycles: u32,
}

impl Quotas {
    /// What the default NPU can give. A smaller one refuses each instruction that does not fit it.
    pub const MOST: Self =
        Self { context: 64 << 20, sram: Geometry::DEFAULT.sram_bytes(), cycles: u32::MAX };
}

/// A library that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the extension {}: {why}", path.display())]
pub struct BadExtension {
    path: PathBuf,
    why: String,
}

impl Extension {
    pub(crate) fn has(&self, attribute: u16) -> bool {
        self.attributes & attribute != 0
    }

    /// Checks it against the quotas and the extensions before it.
    fn check(&self, quotas: Quotas, earlier: &[Self]) -> Result<(), String> {
        let (needs, most, name) = (self.needs, Quotas::MOST, self.opcode.mnemonic);
        for (what, found, quota) in [
            ("context", needs.context, quotas.context.min(most.context)),
            ("sram", needs.sram, quotas.sram.min(most.sram)),
            ("cycles", needs.cycles, quotas.cycles.min(most.cycles)),
        ] {
            if found > quota {
                return Err(format!(
                    "it exceeds the {what} quota: expected at most {quota}, found {found}"
                ));
            }
        }
        let taken = |what: &str, found: &dyn std::fmt::Display, by: &dyn std::fmt::Display| {
            Err(format!("expected a {what} of its own, found {found}, which {by} has"))
        };
        if let Some(other) = earlier.iter().find(|other| other.uuid == self.uuid) {
            taken("UUID", &self.uuid, &other.path.display())
        } else if let Some(other) = earlier.iter().find(|other| other.opcode.mnemonic == name) {
            taken("name", &name, &other.path.display())
        } else if OPCODES.iter().any(|opcode| opcode.mnemonic == name) {
            taken("name", &name, &"a built-in instruction")
        } else {
            Ok(())
        }
    }
}

/// Loads the libraries, which runs their initialisers, and gives them opcodes in this order.
pub fn load(paths: &[impl AsRef<Path>], quotas: Quotas) -> Result<Vec<Extension>, BadExtension> {
    let (mut loaded, mut codes) = (Vec::new(), EXTENSION_OPCODES);
    for path in paths.iter().map(AsRef::as_ref) {
        let code = codes.next().ok_or(format!("the NPU has room for only {MAX_EXTENSIONS}"));
        let extension = code.and_then(|code| descriptor::read(path, code));
        let extension =
            extension.and_then(|extension| extension.check(quotas, &loaded).map(|()| extension));
        loaded.push(extension.map_err(|why| BadExtension { path: path.into(), why })?);
    }
    Ok(loaded)
}
