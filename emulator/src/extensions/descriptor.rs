//! Reads a library's descriptor, and checks all of it that can be checked.

use std::error::Error;
use std::ffi::{CStr, c_char};
use std::path::Path;

use firstlight_extension::abi::{self, FlBytes, FlExtension, FlHeader, FlVector};
use firstlight_extension::{HYBRID, PARALLEL, PRIVILEGED};
use firstlight_hsi::extension::{
    Access, BUFFERS, MAX_VECTOR_BYTES, NAME_BYTES, Operands, Uuid, Vector,
};
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{Engine, Events, Field, Opcode};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::{Extension, Quotas};

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

fn open(path: &Path) -> Result<&'static FlExtension, String> {
    // The loader would look for a bare file name among the system's libraries.
    let path = path.canonicalize().map_err(|why| format!("cannot be opened: {why}"))?;
    ensure!(path.is_file(), "it is not a file");
    // SAFETY: an extension is trusted code. It is bound now, so that an undefined symbol is refused.
    let library = unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) };
    let library =
        library.map_err(|why| format!("cannot be loaded: {}", why.source().unwrap_or(&why)))?;
    // SAFETY: only the symbol's address is taken.
    let symbol = unsafe { Box::leak(Box::new(library)).get::<*const FlExtension>(abi::SYMBOL) };
    let descriptor =
        *symbol.map_err(|_| format!("expected the symbol {}, found none", abi::SYMBOL))?;
    // SAFETY: a descriptor of any version starts with this.
    let FlHeader { magic, abi_major, .. } =
        unsafe { descriptor.cast::<FlHeader>().read_unaligned() };
    ensure!(magic == abi::MAGIC, "expected the magic {:#010X}, found {magic:#010X}", abi::MAGIC);
    ensure!(
        abi_major == abi::MAJOR,
        "expected the ABI's major version {}, found {abi_major}",
        abi::MAJOR
    );
    // SAFETY: it is of this version, and its library stays loaded.
    Ok(unsafe { &*descriptor })
}

/// A descriptor's string, unless it is NULL.
fn text(pointer: *const c_char) -> Option<&'static [u8]> {
    // SAFETY: the header says that it is a C string, and lasts.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// A name that can be a word of assembly, and part of a metric's name.
fn identifier(name: &'static [u8]) -> Result<&'static str, String> {
    let is_valid = |name: &&str| {
        name.len() <= NAME_BYTES
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    };
    str::from_utf8(name).ok().filter(is_valid).ok_or_else(|| {
        format!("expected a name of up to {NAME_BYTES} of a-z, 0-9 and _, from a letter on, found '{:.80}'", name.escape_ascii().to_string())
    })
}

/// The fields of the operands that the extension uses, under the names that it gives them.
fn operands(descriptor: &FlExtension, uuid: Uuid) -> Result<&'static [Field], String> {
    let mut names = Vec::new();
    for buffer in descriptor.buffers {
        let name = text(buffer.name).map(identifier).transpose()?;
        ensure!(
            name.is_some() == (buffer.access != 0),
            "expected each buffer to have both a name and an access, or neither"
        );
        names.extend([name, name.map(|name| &*format!("{name}_bytes").leak())]);
    }
    for name in descriptor.parameters {
        names.push(text(name).map(identifier).transpose()?);
    }
    let named = Operands::FIELDS
        .iter()
        .zip(&names)
        .filter_map(|(field, name)| Some(Field { name: (*name)?, ..field.clone() }));
    let tag = i64::from(uuid.tag());
    let tag =
        Field { range: tag..=tag, default: Some(tag), ..Operands::FIELDS[names.len()].clone() };
    let fields = Vec::from_iter(named.chain([tag]));
    for Field { name, .. } in &fields {
        let count = fields.iter().chain(Events::FIELDS).filter(|field| field.name == *name).count();
        ensure!(
            count == 1,
            "expected each operand to have a name of its own, found '{name}' twice"
        );
    }
    Ok(fields.leak())
}

fn contents(FlBytes { data, size }: FlBytes) -> Vec<u8> {
    match data.is_null() {
        true => vec![0; size],
        // SAFETY: the header says that it has this size.
        false => unsafe { std::slice::from_raw_parts(data, size) }.to_vec(),
    }
}

fn vectors(descriptor: &FlExtension) -> Result<Vec<u8>, String> {
    let list: &[FlVector] = match descriptor.vectors.is_null() {
        true => &[],
        // SAFETY: the header says that there are this many.
        false => unsafe { std::slice::from_raw_parts(descriptor.vectors, descriptor.vector_count) },
    };
    ensure!(
        list.iter().any(|vector| vector.result == 0),
        "expected a self-test vector that is accepted, found none"
    );
    let mut bytes = Vec::new();
    for FlVector { name, result, parameters, buffers, initial } in list {
        let name = text(*name).unwrap_or_default().escape_ascii().to_string();
        ensure!(
            name.len() <= NAME_BYTES,
            "expected a vector's name of up to {NAME_BYTES} bytes, found '{name:.80}'"
        );
        let code = result.cast_unsigned();
        let codes = [0, FaultCode::Invalid as u32, FaultCode::Overflow as u32];
        ensure!(
            codes.contains(&code),
            "vector '{name}': expected FL_OK, FL_EINVAL or FL_EOVERFLOW, found {result}"
        );
        let size = buffers
            .iter()
            .chain(initial)
            .fold(bytes.len(), |size, buffer| size.saturating_add(buffer.size));
        ensure!(
            size <= MAX_VECTOR_BYTES,
            "expected vectors of at most {MAX_VECTOR_BYTES} bytes, found {size} by '{name}'"
        );
        let stray_buffer = buffers
            .iter()
            .zip(descriptor.buffers)
            .any(|(given, own)| own.access == 0 && given.size != 0);
        let stray_parameter = parameters
            .iter()
            .zip(descriptor.parameters)
            .any(|(&given, own)| own.is_null() && given != 0);
        ensure!(
            !stray_buffer && !stray_parameter,
            "vector '{name}' gives an operand that has no name"
        );
        let fits = |index: usize| match initial[index].size {
            0 => true,
            size => {
                size == buffers[index].size
                    && descriptor.buffers[index].access != Access::Read as u32
            }
        };
        ensure!(
            (0..BUFFERS).all(fits),
            "vector '{name}': expected initial bytes only for an output, and for all of it"
        );
        let contents = [buffers, initial].map(|list| list.map(contents));
        let [buffers, initial] = contents.each_ref().map(|list| list.each_ref().map(Vec::as_slice));
        Vector { name: &name, code, parameters: *parameters, buffers, initial }
            .write(|piece| bytes.extend(piece));
    }
    ensure!(
        bytes.len() <= MAX_VECTOR_BYTES,
        "expected vectors of at most {MAX_VECTOR_BYTES} bytes, found {}",
        bytes.len()
    );
    Ok(bytes)
}

pub(super) fn read(path: &Path, code: u8) -> Result<Extension, String> {
    let descriptor = open(path)?;
    let (uuid, attributes) = (Uuid(u128::from_be_bytes(descriptor.uuid)), descriptor.attributes);
    ensure!(uuid.0 != 0, "expected a UUID, found all zeros");
    let known = PRIVILEGED | PARALLEL | HYBRID;
    ensure!(
        attributes & !known == 0,
        "expected attributes within {known:#x}, found {attributes:#x}"
    );
    let mut access = [Access::Unused; BUFFERS];
    for (access, buffer) in access.iter_mut().zip(descriptor.buffers) {
        let allowed = Access::from_code(buffer.access)
            .filter(|&access| access != Access::CpuWrite || attributes & HYBRID != 0);
        *access = allowed.ok_or(format!(
            "expected FL_READ, FL_WRITE or in a hybrid FL_CPU_WRITE, found {}",
            buffer.access
        ))?;
    }
    let mnemonic = identifier(descriptor.name.split(|&byte| byte == 0).next().unwrap_or_default())?;
    let lacks = |function: &str| format!("expected the function {function}, found NULL");
    Ok(Extension {
        path: path.into(),
        opcode: Opcode {
            mnemonic,
            code,
            engine: Engine::Vector,
            operands: operands(descriptor, uuid)?,
            max_sram: Some(descriptor.max_sram),
        },
        version: descriptor.version,
        needs: Quotas {
            context: descriptor.context_size,
            sram: descriptor.max_sram,
            cycles: descriptor.max_cycles,
        },
        uuid,
        attributes,
        access,
        vectors: vectors(descriptor)?,
        verify: descriptor.verify.ok_or_else(|| lacks("verify"))?,
        cycles: descriptor.cycles.ok_or_else(|| lacks("cycles"))?,
        execute: descriptor.execute.ok_or_else(|| lacks("execute"))?,
    })
}
