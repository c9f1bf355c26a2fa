#!/usr/bin/env python3
"""Turns a pretrained BERT encoder from Hugging Face into an INT8 model, with TensorFlow's converter.

pip install tensorflow-cpu==2.22.0 safetensors tokenizers==0.22.2 huggingface_hub \\
    ai-edge-litert==2.4.1
scripts/encoders.py sentence-transformers/all-MiniLM-L6-v2 FOLDER
scripts/encoders.py google/bert_uncased_L-2_H-128_A-2 FOLDER [--int16]

The model takes token numbers, and a weight for each token: 1 over their count, or 0 for padding.
It gives the weighted sum of the last layer, which is the sentence's embedding. The script calibrates
on sentences from this project's manual, and writes others as inputs, with the float model's results.
"""

import argparse
import json
import math
import re
from pathlib import Path

import expect
import numpy as np
import tensorflow as tf
from expect import Array
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import BertWordPieceTokenizer

TOKENS, CALIBRATED, MEASURED = 32, 100, 20
# Is added to the scores of padding. A larger magnitude would leave few of their 256 steps to the rest.
MASKED = -16.0


def forward(
    weights: dict[str, Array],
    config: dict[str, int],
    wide: bool,
    tokens: tf.Tensor,
    shares: tf.Tensor,
) -> tf.Tensor:
    heads, width = config["num_attention_heads"], config["hidden_size"]

    def dense(x: tf.Tensor, name: str, gain: float = 1.0) -> tf.Tensor:
        return x @ (gain * weights[f"{name}.weight"].T) + gain * weights[f"{name}.bias"]

    def normalise(x: tf.Tensor, name: str) -> tf.Tensor:
        mean = tf.reduce_mean(x, -1, keepdims=True)
        centred = x - mean
        if wide:
            # LiteRT has no SQUARED_DIFFERENCE of int16.
            variance = tf.reshape(centred[:, None] @ centred[:, :, None], (TOKENS, 1)) / width
        else:
            variance = tf.reduce_mean(tf.math.squared_difference(x, mean), -1, keepdims=True)
        scaled = centred * tf.math.rsqrt(variance + config["layer_norm_eps"])
        return scaled * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def by_head(x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(tf.reshape(x, (TOKENS, heads, -1)), (1, 0, 2))

    words, places, kinds = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    x = normalise(tf.gather(words, tokens[0]) + (places[:TOKENS] + kinds[0]), "embeddings")
    mask = (1 - tf.minimum(shares * TOKENS, 1.0)) * MASKED
    for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        query = by_head(dense(x, f"{layer}.attention.self.query", math.sqrt(heads / width)))
        key, value = (by_head(dense(x, f"{layer}.attention.self.{it}")) for it in ("key", "value"))
        mixed = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) + mask) @ value
        mixed = tf.reshape(tf.transpose(mixed, (1, 0, 2)), (TOKENS, width))
        name = f"{layer}.attention.output"
        x = normalise(x + dense(mixed, f"{name}.dense"), name)
        inner = tf.nn.gelu(dense(x, f"{layer}.intermediate.dense"))
        x = normalise(x + dense(inner, f"{layer}.output.dense"), f"{layer}.output")
    return tf.reshape(shares[None] @ x[None], (1, width))


def sentences(repository: str) -> tuple[Array, Array]:
    """The tokens and their weights, for sentences of the manual in a seeded order."""
    pages = sorted((Path(__file__).parent.parent / "docs").glob("*.md"))
    text = " ".join(" ".join(page.read_text(encoding="utf-8").split()) for page in pages)
    found = np.random.default_rng(0).permutation(re.findall(r"(?<=\. )[A-Z][a-z ,]{30,}\.", text))
    tokeniser = BertWordPieceTokenizer(hf_hub_download(repository, "vocab.txt"))
    tokeniser.enable_truncation(TOKENS)
    tokeniser.enable_padding(length=TOKENS)
    encoded = tokeniser.encode_batch(found[: CALIBRATED + MEASURED].tolist())
    mask = np.array([it.attention_mask for it in encoded], "float32")
    tokens = np.array([it.ids for it in encoded], "int32")
    return tokens[:, None], (mask / mask.sum(1, keepdims=True))[:, None]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("repository")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--int16", action="store_true", help="give the activations 16 bits")
    arguments = parser.parse_args()
    repository, folder = arguments.repository, arguments.folder
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())
    saved = load_file(hf_hub_download(repository, "model.safetensors"))
    weights = {name.removeprefix("bert."): array for name, array in saved.items()}
    config.setdefault("layer_norm_eps", 1e-12)
    inputs = sentences(repository)

    function = tf.function(
        lambda a, b: forward(weights, config, arguments.int16, a, b), autograph=False
    )
    concrete = function.get_concrete_function(
        *(tf.TensorSpec((1, TOKENS), it.dtype) for it in inputs)
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    wide = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    converter.target_spec.supported_ops = [
        wide if arguments.int16 else tf.lite.OpsSet.TFLITE_BUILTINS_INT8
    ]
    calibration = [[*pair] for pair in zip(*inputs, strict=True)][:CALIBRATED]
    converter.representative_dataset = lambda: iter(calibration)
    model = converter.convert()

    measured = [array[CALIBRATED:] for array in inputs]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "encoder.tflite").write_bytes(model)
    for name, array in zip(["tokens", "weights"], measured, strict=True):
        np.save(folder / f"{name}.npy", array)
    reference = [concrete(*pair).numpy() for pair in zip(*measured, strict=True)]
    np.save(folder / "reference.npy", np.stack(reference))
    np.save(folder / "expected.npy", expect.run(model, measured)[1][0])


if __name__ == "__main__":
    main()
