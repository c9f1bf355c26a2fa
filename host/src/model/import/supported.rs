//! The operators that can be imported.

use anyhow::Result;
use firstlight_protocol::bundle::Function;
use firstlight_tflite::MAX_OPERANDS;

use super::{
    Importer, binary, functions, gathers, plain, products, recurrent, reductions, shapes, slices,
    transposes, windows,
};

type Translation = fn(&mut Importer<'_>) -> Result<()>;

pub(super) struct Supported {
    pub name: &'static str,
    pub max_inputs: usize,
    /// How many outputs it has, unless its options say that.
    pub outputs: Option<usize>,
    /// Adds it to the graph.
    pub translate: Translation,
}

const fn supported(name: &'static str, max_inputs: usize, translate: Translation) -> Supported {
    Supported { name, max_inputs, outputs: Some(1), translate }
}

pub(super) const SUPPORTED: &[Supported] = &[
    supported("ABS", 1, functions::magnitude),
    supported("ADD", 2, |it| binary::add(it, Function::Add)),
    supported("ARG_MAX", 2, |it| reductions::position(it, false)),
    supported("ARG_MIN", 2, |it| reductions::position(it, true)),
    Supported { outputs: Some(0), ..supported("ASSIGN_VARIABLE", 2, recurrent::assign_variable) },
    supported("AVERAGE_POOL_2D", 1, |it| windows::pool(it, true)),
    supported("BATCH_MATMUL", 2, products::batch_matmul),
    supported("BATCH_TO_SPACE_ND", 3, transposes::batch_to_space),
    supported("BROADCAST_TO", 2, transposes::broadcast),
    Supported { outputs: Some(0), ..supported("CALL_ONCE", 0, |_| Ok(())) },
    supported("CAST", 1, plain::cast),
    supported("CONCATENATION", MAX_OPERANDS, shapes::concatenation),
    supported("CONV_2D", 3, |it| windows::convolution(it, false)),
    supported("DEPTHWISE_CONV_2D", 3, |it| windows::convolution(it, true)),
    supported("DEPTH_TO_SPACE", 1, transposes::depth_to_space),
    supported("DEQUANTIZE", 1, functions::dequantise),
    supported("DIV", 2, plain::arithmetic),
    supported("ELU", 1, functions::elu),
    supported("EMBEDDING_LOOKUP", 2, gathers::embedding),
    supported("EXP", 1, |it| functions::real(it, f32::exp)),
    supported("EXPAND_DIMS", 2, shapes::expand_dims),
    supported("FILL", 2, transposes::fill),
    supported("FLOOR", 1, plain::arithmetic),
    supported("FLOOR_DIV", 2, plain::arithmetic),
    supported("FLOOR_MOD", 2, plain::arithmetic),
    supported("FULLY_CONNECTED", 3, products::fully_connected),
    supported("GATHER", 2, gathers::gather),
    supported("GATHER_ND", 2, gathers::by_coordinates),
    supported("GELU", 1, functions::gelu),
    supported("HARD_SWISH", 1, functions::hard_swish),
    supported("L2_NORMALIZATION", 1, reductions::normalise),
    supported("LEAKY_RELU", 1, functions::leaky),
    supported("LOG", 1, functions::logarithm),
    supported("LOGISTIC", 1, |it| functions::sigmoid(it, false)),
    supported("LOG_SOFTMAX", 1, reductions::log_softmax),
    supported("LSTM", 24, |it| recurrent::lstm(it, false)),
    supported("MAXIMUM", 2, |it| binary::choose(it, Function::Maximum)),
    supported("MAX_POOL_2D", 1, |it| windows::pool(it, false)),
    supported("MEAN", 2, |it| reductions::sum(it, true)),
    supported("MINIMUM", 2, |it| binary::choose(it, Function::Minimum)),
    supported("MIRROR_PAD", 2, gathers::mirror),
    supported("MUL", 2, binary::mul),
    supported("NEG", 1, functions::negate),
    supported("PACK", MAX_OPERANDS, shapes::pack),
    supported("PAD", 3, shapes::pad),
    supported("PADV2", 3, shapes::pad),
    supported("PRELU", 2, binary::prelu),
    supported("QUANTIZE", 1, functions::quantise),
    supported("RANGE", 3, plain::range),
    supported("READ_VARIABLE", 1, recurrent::read_variable),
    supported("REDUCE_MAX", 2, |it| reductions::extreme(it, false)),
    supported("REDUCE_MIN", 2, |it| reductions::extreme(it, true)),
    supported("REDUCE_PROD", 2, plain::product),
    supported("RELU", 1, |it| functions::rectify(it, [0.0, f32::INFINITY])),
    supported("RELU6", 1, |it| functions::rectify(it, [0.0, 6.0])),
    supported("RELU_0_TO_1", 1, |it| functions::rectify(it, [0.0, 1.0])),
    supported("RELU_N1_TO_1", 1, |it| functions::rectify(it, [-1.0, 1.0])),
    supported("RESHAPE", 2, shapes::reshape),
    supported("RESIZE_BILINEAR", 2, gathers::bilinear),
    supported("RESIZE_NEAREST_NEIGHBOR", 2, gathers::nearest),
    supported("REVERSE_V2", 2, slices::reverse),
    supported("RSQRT", 1, functions::reciprocal_square_root),
    supported("SHAPE", 1, plain::shape),
    supported("SLICE", 3, slices::slice),
    supported("SOFTMAX", 1, reductions::softmax),
    supported("SPACE_TO_BATCH_ND", 3, transposes::space_to_batch),
    supported("SPACE_TO_DEPTH", 1, transposes::space_to_depth),
    Supported { outputs: None, ..supported("SPLIT", 2, slices::split) },
    Supported { outputs: None, ..supported("SPLIT_V", 3, slices::split_by_sizes) },
    supported("SQRT", 1, functions::square_root),
    supported("SQUARED_DIFFERENCE", 2, binary::squared_difference),
    supported("SQUEEZE", 1, shapes::squeeze),
    supported("STRIDED_SLICE", 4, slices::strided),
    supported("SUB", 2, |it| binary::add(it, Function::Sub)),
    supported("SUM", 2, |it| reductions::sum(it, false)),
    supported("SVDF", 5, recurrent::svdf),
    supported("TANH", 1, |it| functions::sigmoid(it, true)),
    supported("TILE", 2, transposes::tile),
    supported("TRANSPOSE", 2, transposes::transpose),
    supported("TRANSPOSE_CONV", 4, windows::transposed_convolution),
    supported("UNIDIRECTIONAL_SEQUENCE_LSTM", 24, |it| recurrent::lstm(it, true)),
    Supported { outputs: None, ..supported("UNPACK", 1, slices::unpack) },
    supported("VAR_HANDLE", 0, |_| Ok(())),
];
