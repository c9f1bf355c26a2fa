//! Tensors in NumPy's `.npy` files.

mod header;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use firstlight_protocol::bundle::ElementType;
use npyz::{AutoSerialize, Endianness, TypeChar, TypeStr, WriteOptions, WriterBuilder};

use self::header::Header;
use crate::input;

/// The most that one tensor may have.
pub const MAX_BYTES: u64 = 16 << 20;
/// The most arrays that may follow each other in one file.
const MAX_ARRAYS: usize = 1 << 20;

fn elements(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

/// Reads the elements that follow a header, and makes them little-endian and row-major.
fn read_elements(file: impl Read, header: &Header) -> Result<Vec<u8>> {
    let Header { shape, kind, is_fortran, .. } = header;
    let (size, mut bytes) =
        (usize::try_from(kind.size_field())?, input::up_to(file, header.bytes())?);
    ensure!(bytes.len() as u64 == header.bytes(), "it is cut short");
    if kind.endianness() == Endianness::Big {
        bytes.chunks_mut(size).for_each(<[u8]>::reverse);
    }
    if *is_fortran {
        // NumPy saves a transposed array with its first index changing fastest.
        let columns = std::mem::take(&mut bytes);
        for index in 0..elements(shape) {
            let (_, place) = shape.iter().rev().fold((index, 0), |(rest, place), &length| {
                (rest / length, place * length + rest % length)
            });
            bytes.extend(&columns[usize::try_from(place)? * size..][..size]);
        }
    }
    Ok(bytes)
}

/// What a `.npy` file holds: one array, or several of one type that were saved to it in turn.
pub struct Array {
    /// The shape of each array.
    pub shapes: Vec<Vec<u64>>,
    /// The type of their elements.
    pub kind: TypeStr,
    /// Of all the arrays, little-endian and row-major.
    pub bytes: Vec<u8>,
}

impl Array {
    /// Reads a file to its end. Its elements may have at most `limit` bytes.
    pub fn read(mut file: impl BufRead, limit: u64) -> Result<Self> {
        let mut header = Header::read(&mut file, None)?;
        let mut all = Self { shapes: Vec::new(), kind: header.kind.clone(), bytes: Vec::new() };
        loop {
            let room = limit - all.bytes.len() as u64;
            ensure!(header.bytes() <= room, "it has more than {} MiB", limit >> 20);
            all.bytes.extend(read_elements(&mut file, &header)?);
            all.shapes.push(header.shape.clone());
            if file.fill_buf()?.is_empty() {
                return Ok(all);
            }
            let count = all.shapes.len();
            ensure!(count < MAX_ARRAYS, "it has more than {MAX_ARRAYS} arrays");
            header = Header::read(&mut file, Some(header))
                .with_context(|| format!("there are more bytes after its array {count}"))?;
            let (first, next) = (all.dtype(), dtype(&header.kind));
            ensure!(first == next, "its first array is {first}, and a later one is {next}");
        }
    }

    /// Opens a file, and has `take` make something of it. Any error names the file.
    pub fn open<T>(path: &Path, limit: u64, take: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let open = || take(Self::read(BufReader::new(File::open(path)?), limit)?);
        open().with_context(|| format!("cannot use {}", path.display()))
    }

    /// What NumPy calls its type.
    pub fn dtype(&self) -> String {
        dtype(&self.kind)
    }

    /// How many elements it has.
    pub fn count(&self) -> u64 {
        self.shapes.iter().map(|shape| elements(shape)).sum()
    }

    /// Its shape, as the start of an error.
    pub fn describe_shape(&self) -> String {
        let (first, count) = (&self.shapes[0], self.shapes.len());
        match self.shapes.iter().find(|&shape| shape != first) {
            _ if count == 1 => format!("its shape is {first:?}"),
            None => format!("it has {count} arrays of {first:?}"),
            Some(other) => {
                format!("it has {count} arrays, with shapes such as {first:?} and {other:?}")
            }
        }
    }

    /// Its type, which has to be one that `exec` takes.
    pub fn npu_element(&self) -> Result<ElementType> {
        match &*self.dtype() {
            "int8" => Ok(ElementType::Int8),
            "uint8" => Ok(ElementType::Uint8),
            "int32" => Ok(ElementType::Int32),
            _ => bail!(
                "its type is {}, and the NPU takes int8, uint8 or int32: convert it with astype",
                self.kind
            ),
        }
    }
}

fn dtype(kind: &TypeStr) -> String {
    let family = match kind.type_char() {
        TypeChar::Int => "int",
        TypeChar::Uint => "uint",
        _ => "float",
    };
    format!("{family}{}", 8 * kind.size_field())
}

/// The elements of a file for `exec`.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    Array::open(path, MAX_BYTES, |array| array.npu_element().map(|_| array.bytes))
}

/// A file to write, given as `FILE:TYPE:SHAPE`.
#[derive(Clone)]
pub struct Wanted {
    /// Where to write it.
    pub path: PathBuf,
    pub(crate) element: ElementType,
    pub(crate) shape: Vec<u64>,
    pub(crate) bytes: u32,
}

impl FromStr for Wanted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let [shape, element, path] = Vec::from_iter(text.rsplitn(3, ':'))[..] else {
                return None;
            };
            let (element, size) = match element {
                "int8" => (ElementType::Int8, 1),
                "uint8" => (ElementType::Uint8, 1),
                "int32" => (ElementType::Int32, 4),
                _ => return None,
            };
            let shape: Vec<u64> =
                shape.split(['x', ',']).map(|length| length.parse().ok()).collect::<Option<_>>()?;
            let bytes = Some(elements(&shape).saturating_mul(size))
                .filter(|bytes| (1..=MAX_BYTES).contains(bytes))?;
            Some(Self { path: path.into(), element, shape, bytes: bytes.try_into().ok()? })
        };
        parse().ok_or(format!(
            "expected FILE:int8|uint8|int32:SHAPE of at most {} MiB, such as c.npy:int32:3x3",
            MAX_BYTES >> 20
        ))
    }
}

impl Wanted {
    /// Writes `bytes` as a `.npy` file of this type and shape.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let file = match self.element {
            ElementType::Uint8 | ElementType::Uint8Less128 => self.write_as(bytes.iter().copied()),
            ElementType::Int16 => {
                self.write_as(bytes.as_chunks().0.iter().map(|word| i16::from_le_bytes(*word)))
            }
            ElementType::Int64 => {
                self.write_as(bytes.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word)))
            }
            ElementType::Int8 => self.write_as(bytes.iter().map(|byte| byte.cast_signed())),
            ElementType::Int32 => {
                self.write_as(bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word)))
            }
            ElementType::Float32 => {
                self.write_as(bytes.as_chunks().0.iter().map(|word| f32::from_le_bytes(*word)))
            }
        };
        crate::output::product(&self.path, &file?)
    }

    fn write_as<T: AutoSerialize>(&self, values: impl Iterator<Item = T>) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut writer =
            WriteOptions::new().default_dtype().shape(&self.shape).writer(&mut file).begin_nd()?;
        writer.extend(values)?;
        writer.finish()?;
        Ok(file)
    }
}
