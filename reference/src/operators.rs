//! The operators, by their names.

mod elementwise;
mod filters;
mod functions;
mod moves;
mod picks;
mod plain;
mod recurrent;
mod reductions;
mod resize;
mod slices;
mod softmax;
mod window;

use alloc::vec;
use alloc::vec::Vec;

use crate::call::Call;
use crate::value::Value;
use crate::{Reason, Result};

/// An operator's output.
type Output = Result<Value<'static>>;

/// All of an operator's outputs.
pub(crate) fn run(call: &Call<'_>) -> Result<Vec<Value<'static>>> {
    match &*call.operator.name {
        "ASSIGN_VARIABLE" => recurrent::assign_variable(call).map(|()| Vec::new()),
        "CALL_ONCE" | "VAR_HANDLE" => Ok(Vec::new()),
        "SPLIT" => slices::split(call),
        "SPLIT_V" => slices::split_by_sizes(call),
        "UNPACK" => slices::unpack(call),
        _ => Ok(vec![with_one_output(call)?]),
    }
}

fn with_one_output(call: &Call<'_>) -> Output {
    let name = &*call.operator.name;
    if let Some(output) = plain::arithmetic(call) {
        return output;
    }
    match name {
        "ABS" => elementwise::magnitude(call),
        "ADD" => elementwise::add(call, 1),
        "ARG_MAX" => reductions::position(call, 1),
        "ARG_MIN" => reductions::position(call, -1),
        "AVERAGE_POOL_2D" => reductions::pool(call, true),
        "BATCH_MATMUL" => filters::batch_matmul(call),
        "BATCH_TO_SPACE_ND" => picks::batch_to_space(call),
        "BROADCAST_TO" => picks::broadcast(call),
        "CAST" => plain::cast(call),
        "CONCATENATION" => moves::concatenation(call),
        "CONV_2D" => filters::convolution(call),
        "DEPTHWISE_CONV_2D" => filters::depthwise_convolution(call),
        "DEPTH_TO_SPACE" => picks::depth_to_space(call),
        "DEQUANTIZE" => elementwise::dequantise(call),
        "ELU" | "EXP" | "GELU" | "LOG" => functions::by_table(call),
        "EMBEDDING_LOOKUP" => picks::embedding(call),
        "EXPAND_DIMS" => moves::expand_dims(call),
        "FILL" => plain::fill(call),
        "FULLY_CONNECTED" => filters::fully_connected(call),
        "GATHER" => picks::gather(call),
        "GATHER_ND" => picks::gather_by_coordinates(call),
        "HARD_SWISH" => functions::hard_swish(call),
        "L2_NORMALIZATION" => reductions::normalise(call),
        "LEAKY_RELU" => elementwise::leaky(call),
        "LOGISTIC" | "TANH" => functions::sigmoid(call, name == "TANH"),
        "LOG_SOFTMAX" => softmax::log_softmax(call),
        "LSTM" => recurrent::lstm(call, false),
        "MAXIMUM" => elementwise::choose(call, i64::max),
        "MAX_POOL_2D" => reductions::pool(call, false),
        "MEAN" => reductions::sum(call, true),
        "MINIMUM" => elementwise::choose(call, i64::min),
        "MIRROR_PAD" => picks::mirror(call),
        "MUL" => elementwise::mul(call),
        "NEG" => elementwise::negate(call),
        "PACK" => moves::pack(call),
        "PAD" | "PADV2" => moves::pad(call),
        "PRELU" => elementwise::prelu(call),
        "QUANTIZE" => elementwise::quantise(call),
        "RANGE" => plain::range(call),
        "READ_VARIABLE" => recurrent::read_variable(call),
        "REDUCE_MAX" => reductions::fold(call, i64::MIN, i64::max),
        "REDUCE_MIN" => reductions::fold(call, i64::MAX, i64::min),
        "REDUCE_PROD" => reductions::fold(call, 1, i64::wrapping_mul),
        "RELU" => elementwise::rectify(call, 0.0, f32::INFINITY),
        "RELU6" => elementwise::rectify(call, 0.0, 6.0),
        "RELU_0_TO_1" => elementwise::rectify(call, 0.0, 1.0),
        "RELU_N1_TO_1" => elementwise::rectify(call, -1.0, 1.0),
        "RESHAPE" => moves::reshape(call),
        "RESIZE_BILINEAR" => resize::bilinear(call),
        "RESIZE_NEAREST_NEIGHBOR" => resize::nearest(call),
        "REVERSE_V2" => picks::reverse(call),
        "RSQRT" => functions::inverse_root(call),
        "SHAPE" => plain::shape(call),
        "SLICE" => slices::slice(call),
        "SOFTMAX" => softmax::softmax(call),
        "SPACE_TO_BATCH_ND" => picks::space_to_batch(call),
        "SPACE_TO_DEPTH" => picks::space_to_depth(call),
        "SQRT" => functions::root(call),
        "SQUARED_DIFFERENCE" => elementwise::squared_difference(call),
        "SQUEEZE" => moves::squeeze(call),
        "STRIDED_SLICE" => slices::strided(call),
        "SUB" => elementwise::add(call, -1),
        "SUM" => reductions::sum(call, false),
        "SVDF" => recurrent::svdf(call),
        "TILE" => picks::tile(call),
        "TRANSPOSE" => picks::transpose(call),
        "TRANSPOSE_CONV" => filters::transposed_convolution(call),
        "UNIDIRECTIONAL_SEQUENCE_LSTM" => recurrent::lstm(call, true),
        _ => Err(Reason::Unsupported),
    }
}
