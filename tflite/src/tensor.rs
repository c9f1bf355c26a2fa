//! A tensor, with its quantisation and its buffer.

use crate::flat::{Table, Tables};
use crate::schema::{buffer, quantization, tensor};
use crate::{Error, Result, Vector, entry, names};

/// What a file says of a tensor.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type, as NumPy would call it.
    pub kind: &'static str,
    /// Only that of an input or a constant counts. The others may be placeholders.
    pub shape: Vector<'a, i32>,
    /// The shape with -1 for each free length, or empty.
    pub shape_signature: Vector<'a, i32>,
    /// Whether it is the state of an LSTM or an SVDF. That makes it `unusual` to any other operator.
    pub is_variable: bool,
    /// Empty unless it is a constant.
    pub data: &'a [u8],
    /// None, one, or one for each place along `quantised_axis`.
    pub scales: Vector<'a, f32>,
    /// The zero point for each scale.
    pub zeros: Vector<'a, i64>,
    /// The schema's `quantized_dimension`.
    pub quantised_axis: i32,
    /// What kind of tensor it is, in the plural, if it has more to it than the fields above say.
    pub unusual: Option<&'static str>,
}

fn buffer<'a>(buffers: Tables<'a>, index: u32, file: &'a [u8]) -> Result<&'a [u8]> {
    if index == 0 {
        return Ok(&[]);
    }
    let buffer = entry(buffers, index, "buffer")?;
    let inside = buffer.vector::<u8>(buffer::DATA)?.bytes();
    // A buffer may lie behind the FlatBuffer.
    match [buffer.number::<u64>(buffer::OFFSET)?, buffer.number(buffer::SIZE)?].map(usize::try_from)
    {
        [Ok(offset @ 2..), Ok(size)] if inside.is_empty() => {
            file.get(offset..).and_then(|rest| rest.get(..size)).ok_or(Error::Bounds)
        }
        _ => Ok(inside),
    }
}

impl<'a> Tensor<'a> {
    pub(crate) fn parse(table: Table<'a>, buffers: Tables<'a>, file: &'a [u8]) -> Result<Self> {
        let quantisation = table.table(tensor::QUANTIZATION)?;
        let details =
            quantisation.map_or(Ok(0), |it| it.number::<u8>(quantization::DETAILS_TYPE))?;
        let newer =
            quantisation.and_then(|it| it.first_field_from(quantization::QUANTIZED_DIMENSION + 1));
        let is_variable = table.number::<u8>(tensor::IS_VARIABLE)? != 0;
        let unusual = [
            (is_variable, "variable tensors"),
            (table.table(tensor::SPARSITY)?.is_some(), "sparse tensors"),
            (table.number::<u32>(tensor::EXTERNAL_BUFFER)? != 0, "tensors in external buffers"),
            (details != 0, "tensors with custom, blockwise or multi-axis quantisation"),
            (newer.is_some(), "tensors with quantisation parameters of a newer schema"),
        ];
        Ok(Self {
            name: table.text(tensor::NAME)?,
            kind: names::tensor_type(table.number(tensor::TYPE)?),
            shape: table.vector(tensor::SHAPE)?,
            shape_signature: table.vector(tensor::SHAPE_SIGNATURE)?,
            is_variable,
            data: buffer(buffers, table.number(tensor::BUFFER)?, file)?,
            scales: quantisation
                .map(|it| it.vector(quantization::SCALE))
                .transpose()?
                .unwrap_or_default(),
            zeros: quantisation
                .map(|it| it.vector(quantization::ZERO_POINT))
                .transpose()?
                .unwrap_or_default(),
            quantised_axis: quantisation
                .map_or(Ok(0), |it| it.number(quantization::QUANTIZED_DIMENSION))?,
            unusual: unusual.into_iter().find_map(|(is_so, what)| is_so.then_some(what)),
        })
    }
}
