//! The parts of a `.tflite` file, by the field numbers of LiteRT's schema.

use anyhow::{Context, Result, ensure};
use firstlight_protocol::layer::Name;
use flatbuffers::Vector;

use super::flat::{Table, Tables};

const VERSION: u32 = 3;
/// By their codes. The rest are StableHLO's.
const OPERATORS: &str = "\
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE \
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D \
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 \
    RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS \
    SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER \
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE \
    UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT \
    LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG \
    PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE \
    EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD \
    REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV \
    REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU \
    SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE \
    RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE \
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM \
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D \
    IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL \
    CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS \
    RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE \
    RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 \
    UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT";
const TYPES: &str = "float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 \
    complex128 uint64 resource variant uint32 uint16 int4 bfloat16 int2 uint4";

pub struct Tensor<'a> {
    pub name: &'a str,
    /// Its type, as NumPy would call it.
    pub kind: &'static str,
    pub shape: Vector<'a, i32>,
    /// Empty unless it is a constant.
    pub data: &'a [u8],
    pub scales: Vector<'a, f32>,
    pub zeros: Vector<'a, i64>,
    pub is_sparse: bool,
}

#[derive(Default)]
pub struct Operator<'a> {
    pub name: String,
    /// An optional one that is left out is -1.
    pub inputs: Vector<'a, i32>,
    pub outputs: Vector<'a, i32>,
    pub options: Option<Table<'a>>,
}

/// A file's first subgraph. Any others are for operators of control flow, or other signatures.
pub struct File<'a> {
    bytes: &'a [u8],
    codes: Tables<'a>,
    buffers: Tables<'a>,
    pub tensors: Tables<'a>,
    pub operators: Tables<'a>,
    pub inputs: Vector<'a, i32>,
    pub outputs: Vector<'a, i32>,
}

fn entry<'a>(tables: Tables<'a>, index: u32, what: &str) -> Result<Table<'a>> {
    ensure!((index as usize) < tables.len(), "there is no {what} {index}");
    Ok(tables.get(index as usize))
}

impl<'a> File<'a> {
    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.get(4..8) == Some(b"TFL3")
    }

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let model = Table::root(bytes)?;
        let version: u32 = model.number(0)?;
        ensure!(version == VERSION, "its schema has version {version}, not {VERSION}");
        let graph = entry(model.vector(2)?, 0, "subgraph")?;
        Ok(Self {
            bytes,
            codes: model.vector(1)?,
            buffers: model.vector(4)?,
            tensors: graph.vector(0)?,
            inputs: graph.vector(1)?,
            outputs: graph.vector(2)?,
            operators: graph.vector(3)?,
        })
    }

    fn buffer(&self, index: u32) -> Result<&'a [u8]> {
        if index == 0 {
            return Ok(&[]);
        }
        let buffer = entry(self.buffers, index, "buffer")?;
        // A buffer may lie behind the FlatBuffer.
        match [buffer.number::<u64>(1)?, buffer.number(2)?].map(usize::try_from) {
            [Ok(offset @ 2..), Ok(size)] => {
                let data = self.bytes.get(offset..).and_then(|rest| rest.get(..size));
                data.with_context(|| format!("buffer {index} lies beyond the end of the file"))
            }
            _ => Ok(buffer.vector::<u8>(0)?.bytes()),
        }
    }

    pub fn tensor(&self, table: Table<'a>) -> Result<Tensor<'a>> {
        let quantisation = table.table(4)?;
        Ok(Tensor {
            name: table.text(3)?,
            kind: TYPES.split(' ').nth(table.number::<u8>(1)?.into()).unwrap_or("an unknown type"),
            shape: table.vector(0)?,
            data: self.buffer(table.number(2)?)?,
            scales: quantisation.map(|it| it.vector(2)).transpose()?.unwrap_or_default(),
            zeros: quantisation.map(|it| it.vector(3)).transpose()?.unwrap_or_default(),
            is_sparse: table.table(6)?.is_some(),
        })
    }

    pub fn operator(&self, table: Table<'a>) -> Result<Operator<'a>> {
        let entry = entry(self.codes, table.number(0)?, "operator code")?;
        // Old files have only the first field, of one byte.
        let code = u32::from(entry.number::<u8>(0)?).max(entry.number(3)?);
        let name = match OPERATORS.split(' ').nth(code as usize) {
            Some("CUSTOM") => format!("the custom operator '{}'", Name(entry.text(1)?)),
            Some(name) => name.into(),
            None => format!("operator {code}"),
        };
        let (inputs, outputs) = (table.vector(1)?, table.vector(2)?);
        Ok(Operator { name, inputs, outputs, options: table.table(4)? })
    }
}
