//! The operators, by their names.

mod elementwise;
mod filters;
mod moves;
mod reductions;
mod shapes;
mod window;

use firstlight_tflite::schema::activation;

use crate::call::{Call, Value};
use crate::{Reason, Result};

/// An operator's output.
type Output = Result<Value<'static>>;

pub(crate) fn run(call: &Call<'_>) -> Output {
    match &*call.operator.name {
        "ADD" => elementwise::add(call),
        "AVERAGE_POOL_2D" => reductions::pool(call, true),
        "CONCATENATION" => moves::concatenation(call),
        "CONV_2D" => filters::convolution(call),
        "DEPTHWISE_CONV_2D" => filters::depthwise_convolution(call),
        "DEQUANTIZE" => elementwise::dequantise(call),
        "EXPAND_DIMS" => moves::expand_dims(call),
        "FULLY_CONNECTED" => filters::fully_connected(call),
        "GATHER" => shapes::gather(call),
        "LOGISTIC" => elementwise::function(call, |x| 1.0 / (1.0 + (call.math.exp)(-x))),
        "MAX_POOL_2D" => reductions::pool(call, false),
        "MEAN" => reductions::mean(call),
        "MUL" => elementwise::mul(call),
        "PACK" => shapes::pack(call),
        "PAD" | "PADV2" => moves::pad(call),
        "QUANTIZE" => elementwise::quantise(call),
        "REDUCE_PROD" => shapes::product(call),
        "RELU" => elementwise::rectify(call, activation::RELU),
        "RELU6" => elementwise::rectify(call, activation::RELU6),
        "RELU_N1_TO_1" => elementwise::rectify(call, activation::RELU_N1_TO_1),
        "RESHAPE" => moves::reshape(call),
        "SHAPE" => shapes::shape(call),
        "SOFTMAX" => reductions::softmax(call),
        "SQUEEZE" => moves::squeeze(call),
        "STRIDED_SLICE" => shapes::slice(call),
        "TANH" => elementwise::function(call, call.math.tanh),
        _ => Err(Reason::Unsupported),
    }
}
