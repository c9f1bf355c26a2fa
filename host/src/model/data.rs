//! A model's inputs in `.npy` files, and how a file holds the tensors of many runs.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use firstlight_compiler::graph::{Graph, Tensor};
use firstlight_protocol::bundle::{ElementType, TensorType};
use firstlight_protocol::layer::Name;
use firstlight_tflite::Model;

use super::import::Imported;
use super::seeded;
use crate::bundle::MAX_BYTES;
use crate::tensor::{self, Array, Wanted};

pub(crate) const LIMIT: u64 = MAX_BYTES as u64;

/// How many runs the inputs make, and how a file has them.
#[derive(Clone, Copy)]
pub(crate) struct Series {
    pub runs: usize,
    /// The model's batch, if the runs share its axis. Otherwise they have an axis of their own.
    batch: Option<u32>,
}

fn lengths(ty: &TensorType) -> Vec<u64> {
    ty.shape.iter().map(|&length| length.into()).collect()
}

pub(crate) fn too_many_outputs() -> String {
    format!(
        "the outputs have more than {} MiB: give fewer inputs at a time",
        tensor::MAX_BYTES >> 20
    )
}

impl Series {
    /// What a file is as values of a tensor, if each of its arrays has the shape for that.
    pub(crate) fn of(array: &Array, ty: &TensorType) -> Option<Self> {
        let mut each = array.shapes.iter().map(|shape| Self::of_shape(shape, ty));
        let first = each.next()??;
        each.try_fold(first, |all, next| Some(Self { runs: all.runs + next?.runs, ..all }))
    }

    fn of_shape(shape: &[u64], ty: &TensorType) -> Option<Self> {
        let (wanted, own) = (lengths(ty), Some(ty.shape.first().copied().unwrap_or(1)));
        let (runs, batch) = match (shape, &wanted[..]) {
            (given, wanted) if given == wanted => (1, own),
            ([count, rest @ ..], [batch, inner @ ..]) if rest == inner && count % batch == 0 => {
                (count / batch, own)
            }
            ([runs, rest @ ..], wanted) if rest == wanted => (*runs, None),
            (given, [1, inner @ ..]) if given == inner => (1, own),
            // One score for each input needs no axis of its own.
            ([runs], _) if ty.count() == 1 => (*runs, own),
            _ => return None,
        };
        Some(Self { runs: runs.try_into().ok()?, batch })
    }

    /// The file for an output.
    pub(crate) fn wanted(self, ty: &TensorType) -> Result<Wanted> {
        let (mut shape, runs) = (lengths(ty), self.runs as u64);
        match self.batch {
            Some(_) if runs == 1 => {}
            Some(batch) if ty.shape.first() == Some(&batch) => shape[0] *= runs,
            _ => shape.insert(0, runs),
        }
        let bytes = u32::try_from(runs * u64::from(ty.bytes())).with_context(too_many_outputs)?;
        Ok(Wanted { path: PathBuf::new(), element: ty.element, shape, bytes })
    }
}

/// Pairs the files of a flag with the model's inputs or outputs, unless there are none.
pub(crate) fn one_each<'a>(
    graph: &'a Graph<'a>,
    tensors: &'a [usize],
    paths: &'a [PathBuf],
    flag: &str,
) -> Result<impl Iterator<Item = (&'a PathBuf, &'a Tensor<'a>)> + use<'a>> {
    let tensors = tensors.iter().map(|&tensor| &graph.tensors[tensor]);
    let describe = |Tensor { name, ty, .. }: &Tensor<'_>| {
        format!("'{}' ({} {:?})", Name(name), ty.element, ty.shape)
    };
    ensure!(
        paths.is_empty() || paths.len() == tensors.len(),
        "give {flag} once for each of these, in this order: {}",
        Vec::from_iter(tensors.map(describe)).join(", ")
    );
    Ok(paths.iter().zip(tensors))
}

fn input(array: Array, ty: &TensorType) -> Result<(Series, Vec<u8>)> {
    let (TensorType { element, shape, scale, zero_point: zero }, given) = (ty, array.dtype());
    let mut faults = Vec::new();
    if given != element.to_string() {
        let [min, max] = element.range();
        let how = match element {
            ElementType::Int8 | ElementType::Uint8 | ElementType::Int16 => {
                format!(
                    "quantise real values with (x / {scale} + {zero}).round().clip({min}, {max})."
                )
            }
            _ => "convert it with ".into(),
        };
        faults.push(format!(
            "its type is {given}, and the model takes {element}: {how}astype('{element}')"
        ));
    }
    let series = Series::of(&array, ty).filter(|series| series.runs > 0);
    if series.is_none() {
        faults.push(format!(
            "{}, and the model takes {shape:?}, or many of those along the first axis",
            array.describe_shape()
        ));
    }
    let series = series.filter(|_| faults.is_empty()).with_context(|| faults.join("; "))?;
    let is_not_finite = |word: &[u8; 4]| !f32::from_le_bytes(*word).is_finite();
    let has_non_finite =
        *element == ElementType::Float32 && array.bytes.as_chunks().0.iter().any(is_not_finite);
    ensure!(!has_non_finite, "it has a NaN or an infinity, which no integer stands for");
    Ok((series, array.bytes))
}

/// The files of `--input`. What is wrong with one is told only if the model itself can run.
pub(crate) struct Inputs<'a> {
    paths: &'a [PathBuf],
    arrays: Vec<Result<Array>>,
}

impl<'a> Inputs<'a> {
    pub(crate) fn read(paths: &'a [PathBuf], model: &Model<'_>) -> Self {
        let wanted = paths.iter().take(model.inputs.len());
        Self { paths, arrays: wanted.map(|path| Array::open(path, LIMIT, Ok)).collect() }
    }

    /// Gives the model's free lengths those of the files. A free batch stays as it is, since many
    /// inputs lie along that axis.
    pub(crate) fn set_free_lengths(&self, model: &mut Model<'_>) {
        for ((&input, shape), array) in
            model.inputs.iter().zip(&mut model.input_shapes).zip(&self.arrays)
        {
            let tensor = usize::try_from(input).ok().and_then(|it| model.tensors.get(it));
            let (Some(tensor), Ok(array)) = (tensor, array) else { continue };
            let (rank, signature) = (shape.len(), tensor.shape_signature);
            let given = (0..rank).rev().zip(array.shapes[0].iter().rev());
            for (axis, &length) in given.filter(|&(axis, _)| axis > 0 || rank == 1) {
                if signature.len() == rank && signature.get(axis) == -1 && length > 0 {
                    shape[axis] = length.try_into().unwrap_or(i32::MAX);
                }
            }
        }
    }

    /// The bytes of each input for all the runs. Without any file, there is one run on seeded data.
    pub(crate) fn series(
        self,
        imported: &Imported<'_>,
        seed: u64,
    ) -> Result<(Series, Vec<Vec<u8>>)> {
        let Imported { graph, fixed_inputs } = imported;
        let (mut first, mut all) = (None, Vec::new());
        let files = one_each(graph, &graph.inputs, self.paths, "--input")?.zip(self.arrays);
        for (((path, tensor), array), number) in files.zip(&graph.inputs) {
            let take = |array| {
                let (series, bytes) = input(array, &tensor.ty)?;
                let runs = first.get_or_insert(series).runs;
                ensure!(
                    series.runs == runs,
                    "it has {} inputs, and the first file has {runs}",
                    series.runs
                );
                let is_allowed = fixed_inputs.get(number).is_none_or(|it| it.repeat(runs) == bytes);
                ensure!(is_allowed, "it gives a layer another shape than the model's file does");
                Ok(bytes)
            };
            all.push(array.map(take)?.with_context(|| format!("cannot use {}", path.display()))?);
        }
        Ok(match first {
            Some(series) => (series, all),
            None => (Series { runs: 1, batch: Some(1) }, seeded::inputs(imported, seed)),
        })
    }
}
