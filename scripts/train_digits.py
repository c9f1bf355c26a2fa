#!/usr/bin/env python3
"""Trains and quantises the network of the `model` stage, and writes it to firmware/models/.

pip install tensorflow-cpu==2.22.0 scikit-learn ai-edge-litert==2.4.1

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).
"""

from pathlib import Path

import expect
import keras
import numpy as np
import tensorflow as tf
from quantise import quantise, to_int8
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parent.parent / "firmware/models"
# Images that training and calibration never see, and those of them whose every layer is kept.
HELD_OUT = 200
STAGED = 4


def network() -> keras.Model:
    layers = keras.layers
    image = keras.Input((8, 8, 1))
    stem = layers.Conv2D(16, 3, padding="same", activation="relu", name="stem")(image)
    branch = layers.DepthwiseConv2D(3, padding="same", name="branch")(stem)
    pooled = layers.MaxPool2D(name="pool")(layers.ReLU(name="sum")(stem + branch))
    scores = layers.Dense(10, activation="softmax", name="scores")(layers.Flatten()(pooled))
    return keras.Model(image, scores, name="digits")


def main() -> None:
    keras.utils.set_random_seed(1)
    digits = load_digits()
    order = np.random.default_rng(1).permutation(len(digits.images))
    images, labels = (digits.images[order, ..., None] / 16).astype("float32"), digits.target[order]
    model = network()
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(images[HELD_OUT:], labels[HELD_OUT:], epochs=12, verbose=0)

    quantised = quantise(tf.lite.TFLiteConverter.from_keras_model(model), images[HELD_OUT:])
    inputs = to_int8(quantised, images[:HELD_OUT])
    (FOLDER / "digits.tflite").write_bytes(quantised)
    layers, outputs = expect.run(quantised, [inputs])
    for name, array in {
        "input": inputs,
        "expected": outputs[0][:, 0],
        "reference": model.predict(images[:HELD_OUT], verbose=0),
        "labels": labels[:HELD_OUT].astype("uint8"),
        "staged": inputs[:STAGED],
    }.items():
        np.save(FOLDER / f"digits.{name}.npy", array)
    # The scores before the softmax too, since that hides small errors.
    expect.save(FOLDER / "digits.scores.npz", dict(list(layers.items())[-2:]))
    expect.save(FOLDER / "digits.staged.npz", expect.run(quantised, [inputs[:STAGED]])[0])


if __name__ == "__main__":
    main()
