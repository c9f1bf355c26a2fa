#!/usr/bin/env python3
"""Turns timm/resnet18.a1_in1k, from Hugging Face, into an INT8 model with files to try it on.

pip install tensorflow-cpu==2.22.0 scikit-learn pillow safetensors huggingface_hub \\
    ai-edge-litert==2.4.1
scripts/resnet18.py FOLDER [PHOTO...]
scripts/resnet18.py FOLDER --imagenet IMAGES

It calibrates on crops of the photos, or of the two that scikit-learn ships. The input is the
middle of the first.

IMAGES is a folder with one JPEG file for each of ImageNet's 1,000 classes, whose names sort as the
classes do. It calibrates on every tenth. The rest go into `inputN.npy`, `referenceN.npy` and
`labelsN.npy`, in as many parts as it takes for each to fit a bundle.
"""

import argparse
from pathlib import Path

import expect
import numpy as np
import tensorflow as tf
from expect import Array
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from quantise import quantise, to_int8
from safetensors.numpy import load_file
from sklearn.datasets import load_sample_images

REPOSITORY = "timm/resnet18.a1_in1k"
SIDE, CLASSES = 224, 1000
# How many images fit a bundle beside the weights.
PART = 225
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
EPSILON = 1e-5


def forward(weights: dict[str, Array], x: tf.Tensor) -> tf.Tensor:
    """The network in TensorFlow's operators, with each batch norm folded into its convolution."""

    def padded(x: tf.Tensor, by: int) -> tf.Tensor:
        return tf.pad(x, [[0, 0], [by, by], [by, by], [0, 0]]) if by else x

    def convolve(x: tf.Tensor, name: str, norm: str, stride: int) -> tf.Tensor:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + EPSILON)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0) * gain
        with tf.name_scope(name):
            if stride == 1:
                return tf.nn.conv2d(x, kernel, 1, "SAME") + bias
            # With a stride, SAME would pad only the bottom and the right.
            return tf.nn.conv2d(padded(x, len(kernel) // 2), kernel, stride, "VALID") + bias

    x = tf.nn.max_pool2d(padded(tf.nn.relu(convolve(x, "conv1", "bn1", 2)), 1), 3, 2, "VALID")
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = tf.nn.relu(convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if halves:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = tf.nn.relu(x + y)
    return tf.reduce_mean(x, [1, 2]) @ weights["fc.weight"].T + weights["fc.bias"]


def crops(photos: list[Image.Image]) -> Array:
    """The middle and both ends of each photo, normalised as the network was trained."""
    places = [(0.5, 0.5), (0.0, 0.0), (1.0, 1.0)]
    cut = [ImageOps.fit(photo, (SIDE, SIDE), centering=at) for photo in photos for at in places]
    normalised: Array = ((np.stack(cut) / 255 - MEAN) / DEVIATION).astype("float32")
    return normalised


def centre(path: Path) -> Array:
    """What the network's authors measure it on: the middle 95 % of a photo, resized bicubically."""
    photo, side = Image.open(path).convert("RGB"), int(SIDE / 0.95)
    margin = (side - SIDE) // 2
    cut = ImageOps.fit(photo, (side, side)).crop((margin, margin, margin + SIDE, margin + SIDE))
    normalised: Array = ((np.asarray(cut) / 255 - MEAN) / DEVIATION).astype("float32")
    return normalised


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("photos", type=Path, nargs="*")
    parser.add_argument("--imagenet", type=Path, metavar="IMAGES")
    arguments = parser.parse_args()
    labelled = sorted(arguments.imagenet.glob("*.JPEG")) if arguments.imagenet else []
    if arguments.imagenet and len(labelled) != CLASSES:
        parser.error(f"{arguments.imagenet} has {len(labelled)} .JPEG files, and not {CLASSES}")
    photos = [Image.open(path).convert("RGB") for path in arguments.photos]
    samples = crops(photos or [Image.fromarray(image) for image in load_sample_images().images])
    if labelled:
        samples = np.stack([centre(path) for path in labelled[::10]])

    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    function = tf.function(lambda image: forward(weights, image), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec((1, SIDE, SIDE, 3)))
    model = quantise(tf.lite.TFLiteConverter.from_concrete_functions([concrete]), samples)

    image = to_int8(model, samples[:1])
    arguments.folder.mkdir(parents=True, exist_ok=True)
    (arguments.folder / "resnet18.tflite").write_bytes(model)
    np.save(arguments.folder / "input.npy", image)
    np.save(arguments.folder / "reference.npy", concrete(samples[:1]).numpy())
    expect.save(arguments.folder / "layers.npz", expect.run(model, [image])[0])

    held_out = [label for label in range(len(labelled)) if label % 10]
    for part, first in enumerate(range(0, len(held_out), PART)):
        labels = held_out[first : first + PART]
        images = np.stack([centre(labelled[label]) for label in labels])
        reference = np.concatenate([concrete(it[None]).numpy() for it in images])
        files = {
            "input": to_int8(model, images),
            "reference": reference,
            "labels": np.array(labels),
        }
        for name, array in files.items():
            np.save(arguments.folder / f"{name}{part}.npy", array)


if __name__ == "__main__":
    main()
