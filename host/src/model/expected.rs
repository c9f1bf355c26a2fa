//! What a model's results are held to: exact outputs, the float model's, and labels.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::{Graph, Layer};
use firstlight_protocol::bundle::TensorType;
use firstlight_protocol::layer::Name;
use npyz::TypeChar;
use zip::ZipArchive;

use super::data::{LIMIT, Series, one_each};
use crate::tensor::Array;

/// What layers' outputs have to be, for all the runs, by the layers' numbers.
pub(crate) type Layers = BTreeMap<usize, Vec<u8>>;

/// The `.npz` file of layers, if that is what `--expect` was given.
pub(crate) fn archive(paths: &[PathBuf]) -> Option<&Path> {
    let [path] = paths else { return None };
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("npz")).then_some(path)
}

/// A tensor's bytes as the firmware stores them.
pub(crate) fn as_stored<'a>(
    bytes: &'a [u8],
    ty: &TensorType,
) -> impl Iterator<Item = u8> + use<'a> {
    let flip = ty.element.offset().to_le_bytes()[0];
    bytes.iter().map(move |byte| byte ^ flip)
}

/// The layer of each of the model's outputs.
pub(crate) fn output_layers(graph: &Graph<'_>) -> Vec<usize> {
    let layer = |&output| graph.layers.iter().position(|layer| layer.output == Some(output));
    graph.outputs.iter().map(|it| layer(it).expect("the importer gives every output one")).collect()
}

/// A layer may come twice: by its number and by its name, or as two of the model's outputs.
fn add(layers: &mut Layers, layer: usize, bytes: Vec<u8>) -> Result<()> {
    let earlier = layers.insert(layer, bytes);
    let agrees = earlier.is_none_or(|earlier| earlier == layers[&layer]);
    ensure!(agrees, "it differs from another array that is expected of layer {layer}");
    Ok(())
}

impl Series {
    fn check_shape(self, array: &Array, ty: &TensorType) -> Result<()> {
        ensure!(
            Self::of(array, ty).is_some_and(|series| series.runs == self.runs),
            "{}, and the model gives {:?} for these inputs",
            array.describe_shape(),
            self.wanted(ty)?.shape
        );
        Ok(())
    }

    fn exact(self, array: Array, ty: &TensorType) -> Result<Vec<u8>> {
        let (given, wanted) = (array.dtype(), ty.element.to_string());
        let advice =
            if given.starts_with("float") { "; a float model's go to --reference" } else { "" };
        ensure!(given == wanted, "its type is {given}, and the model gives {wanted}{advice}");
        self.check_shape(&array, ty)?;
        Ok(Vec::from_iter(as_stored(&array.bytes, ty)))
    }

    /// What the files of `--expect` say that layers' outputs have to be. If the model has been
    /// cut short, `kept` is the number of operators up to the cut.
    pub(crate) fn expected(
        self,
        graph: &Graph<'_>,
        paths: &[PathBuf],
        kept: Option<usize>,
    ) -> Result<Layers> {
        if let Some(path) = archive(paths) {
            return self
                .layers(graph, path, kept)
                .with_context(|| format!("cannot use {}", path.display()));
        }
        let mut layers = Layers::new();
        let each = one_each(graph, &graph.outputs, paths, "--expect")?.zip(output_layers(graph));
        for ((path, tensor), layer) in each {
            Array::open(path, LIMIT, |array| {
                add(&mut layers, layer, self.exact(array, &tensor.ty)?)
            })?;
        }
        Ok(layers)
    }

    /// An array is called `layerN`, or as the layer's output is.
    fn layers(self, graph: &Graph<'_>, path: &Path, kept: Option<usize>) -> Result<Layers> {
        let file = BufReader::new(File::open(path)?);
        let mut archive = ZipArchive::new(file).context("it is no .npz file")?;
        let (mut layers, mut total) = (Layers::new(), 0);
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let key =
                String::from_utf8_lossy(entry.name_raw()).trim_end_matches(".npy").to_string();
            let named = |spell: fn(&str) -> String| {
                let has_it = |layer: &Layer| {
                    layer.output.is_some_and(|it| spell(graph.tensors[it].name) == key)
                };
                graph
                    .layers
                    .iter()
                    .position(has_it)
                    .filter(|_| graph.layers.iter().filter(|layer| has_it(layer)).count() == 1)
            };
            let number = key.strip_prefix("layer").and_then(|digits| digits.parse().ok());
            if number.zip(kept).is_some_and(|(number, kept)| number >= kept) {
                continue;
            }
            // In full, or as the report shows it.
            let number = number
                .or_else(|| named(str::to_string))
                .or_else(|| named(|name| Name(name).to_string()));
            let Some(number) = number.filter(|&number| number < graph.layers.len()) else {
                bail!(
                    "'{}' is no layer of this model, which has {}: name an array layer0, layer1 and \
                     so on, or as the layer's output is named",
                    Name(&key),
                    graph.layers.len()
                );
            };
            // A shape, for one, is known before the model runs.
            let Some(output) = graph.layers[number].output else { continue };
            let ty = &graph.tensors[output].ty;
            total += self.runs as u64 * u64::from(ty.bytes());
            ensure!(
                total <= LIMIT,
                "it has more than {} MiB: give fewer inputs at a time",
                LIMIT >> 20
            );
            Array::read(BufReader::new(&mut entry), LIMIT)
                .and_then(|array| add(&mut layers, number, self.exact(array, ty)?))
                .with_context(|| Name(&key).to_string())?;
        }
        ensure!(!layers.is_empty(), "it has no layer's output");
        Ok(layers)
    }

    /// The float model's outputs, as `f32`.
    pub(crate) fn reference(self, graph: &Graph<'_>, paths: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
        let floats = |array: Array, ty: &TensorType| {
            self.check_shape(&array, ty)?;
            #[expect(
                clippy::cast_possible_truncation,
                reason = "float32 is what models compute in"
            )]
            let values: Vec<f32> = match &*array.dtype() {
                "float32" => {
                    array.bytes.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)).collect()
                }
                "float64" => array
                    .bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|it| f64::from_le_bytes(*it) as f32)
                    .collect(),
                other => bail!(
                    "its type is {other}, not float32 or float64; exact outputs go to --expect"
                ),
            };
            ensure!(values.iter().all(|value| value.is_finite()), "it has a NaN or an infinity");
            Ok(values.into_iter().flat_map(f32::to_le_bytes).collect())
        };
        let each = one_each(graph, &graph.outputs, paths, "--reference")?;
        each.map(|(path, tensor)| Array::open(path, LIMIT, |array| floats(array, &tensor.ty)))
            .collect()
    }

    /// The class of each row of the first output, as `u32`.
    pub(crate) fn labels(self, graph: &Graph<'_>, path: &Path) -> Result<Vec<u8>> {
        let ty = &graph.tensors[graph.outputs[0]].ty;
        let scores = ty.shape.last().copied().unwrap_or(1);
        let (rows, classes) = (self.runs as u64 * u64::from(ty.count() / scores), scores.max(2));
        Array::open(path, LIMIT, |array| {
            ensure!(
                array.count() == rows,
                "{}, and these inputs need {rows} class numbers; argmax gives them \
                 from one-hot labels",
                array.describe_shape()
            );
            let kind = array.kind.type_char();
            ensure!(
                kind != TypeChar::Float,
                "its type is {}: convert it with astype(int)",
                array.dtype()
            );
            let mut labels = Vec::new();
            for (index, bytes) in
                array.bytes.chunks(array.kind.size_field().try_into()?).enumerate()
            {
                let negative = kind == TypeChar::Int && bytes[bytes.len() - 1] >= 0x80;
                let label =
                    bytes.iter().rfold(-i128::from(negative), |sum, &it| sum << 8 | i128::from(it));
                let class = u32::try_from(label).ok().filter(|&class| class < classes);
                let class = class.with_context(|| {
                    format!(
                        "label {index} is {label}, and the model's classes are 0 to {}",
                        classes - 1
                    )
                })?;
                labels.extend(class.to_le_bytes());
            }
            Ok(labels)
        })
    }
}
