//! Tensors in NumPy's `.npy` files.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use npyz::{AutoSerialize, DType, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};

/// The most that one tensor may have.
pub const MAX_BYTES: u64 = 16 << 20;

fn elements(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

/// A file's elements, little-endian and row-major.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let file = NpyFile::new(BufReader::new(File::open(path)?)).context("it is no .npy file")?;
        let (shape, order, kind) = (file.shape().to_vec(), file.order(), file.dtype());
        let DType::Plain(plain) = &kind else { bail!("it holds records, not numbers") };
        let size = plain.size_field();
        ensure!(
            elements(&shape).saturating_mul(size) <= MAX_BYTES,
            "it has more than {} MiB",
            MAX_BYTES >> 20
        );
        let bytes: std::io::Result<Vec<u8>> = match (plain.type_char(), size) {
            (TypeChar::Uint, 1) => file.into_vec(),
            (TypeChar::Int, 1) => file.data()?.map(|value| value.map(i8::cast_unsigned)).collect(),
            (TypeChar::Int, 4) => file
                .into_vec()
                .map(|values| values.into_iter().flat_map(i32::to_le_bytes).collect()),
            _ => bail!(
                "its type is {plain}, and the NPU takes int8, uint8 or int32: convert it with astype"
            ),
        };
        let bytes = bytes.context("it is cut short")?;
        if order == Order::C {
            return Ok(bytes);
        }
        // NumPy saves a transposed array with its first index changing fastest.
        let mut rows = Vec::with_capacity(bytes.len());
        for index in 0..elements(&shape) {
            let (_, place) = shape.iter().rev().fold((index, 0), |(rest, place), &length| {
                (rest / length, place * length + rest % length)
            });
            rows.extend(&bytes[usize::try_from(place * size)?..][..usize::try_from(size)?]);
        }
        Ok(rows)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

#[derive(Clone, Copy)]
enum Element {
    Int8,
    Uint8,
    Int32,
}

/// A file to write, given as `FILE:TYPE:SHAPE`.
#[derive(Clone)]
pub struct Wanted {
    pub path: PathBuf,
    element: Element,
    shape: Vec<u64>,
    pub bytes: u32,
}

impl FromStr for Wanted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let [shape, element, path] = Vec::from_iter(text.rsplitn(3, ':'))[..] else {
                return None;
            };
            let (element, size) = match element {
                "int8" => (Element::Int8, 1),
                "uint8" => (Element::Uint8, 1),
                "int32" => (Element::Int32, 4),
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
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let result = match self.element {
            Element::Uint8 => self.write_as(bytes.iter().copied()),
            Element::Int8 => self.write_as(bytes.iter().map(|byte| byte.cast_signed())),
            Element::Int32 => {
                self.write_as(bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word)))
            }
        };
        result.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn write_as<T: AutoSerialize>(&self, values: impl Iterator<Item = T>) -> std::io::Result<()> {
        let file = BufWriter::new(File::create(&self.path)?);
        let mut writer =
            WriteOptions::new().default_dtype().shape(&self.shape).writer(file).begin_nd()?;
        writer.extend(values)?;
        writer.finish()
    }
}
