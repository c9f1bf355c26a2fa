"""TensorFlow's converter, set up for full-integer INT8."""

import tensorflow as tf
from expect import Array


def quantise(converter: tf.lite.TFLiteConverter, samples: Array, ends: tf.DType = tf.int8) -> bytes:
    """Calibrates on `samples`, one at a time. `ends` is the type of the inputs and outputs."""
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = ends
    return bytes(converter.convert())


def to_int8(model: bytes, values: Array) -> Array:
    """`values` in the scale and zero point of the model's input."""
    scale, zero = tf.lite.Interpreter(model_content=model).get_input_details()[0]["quantization"]
    quantised: Array = ((values / scale).round() + zero).clip(-128, 127).astype("int8")
    return quantised
