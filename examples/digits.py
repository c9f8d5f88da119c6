"""Observed digits, their RBM reconstructions and their BM reconstructions, in three rows.

    python examples/digits.py --figure digits.png
    python examples/digits.py --mnist train-images-idx3-ubyte.gz --rows 5000 --hidden 64

The default images are scikit-learn's 8 × 8 digits. MNIST may be an IDX file, gzipped or not;
Keras's mnist.npz; or a CSV file with one image on each line, after its label if it has one.
"""

import argparse
import gzip
import math
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bayes_egm as egm
from bayes_egm.fitting import fit_boltzmann

NUM_SHOWN = 12


def read_mnist(path: Path) -> np.ndarray:
    """(images, height, width) grey levels."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return arrays["x_train"]
    if ".csv" in path.suffixes:
        values = egm.read_table(path).values
        side = math.isqrt(values.shape[1])
        return values[:, -side * side :].reshape(-1, side, side)
    content = path.read_bytes()
    content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
    if content[:4] != b"\x00\x00\x08\x03":
        raise ValueError("it is not an IDX file of images, such as train-images-idx3-ubyte")
    shape = np.frombuffer(content, ">u4", count=3, offset=4)
    return np.frombuffer(content, np.uint8, offset=16).reshape(shape)


def binary_images(path: Path | None) -> np.ndarray:
    if path is None:
        from sklearn.datasets import load_digits

        return load_digits().images > 7
    try:
        images = read_mnist(path)
    except (OSError, ValueError, KeyError, EOFError) as error:
        sys.exit(f"Cannot read {path}: {error}")
    return images > images.max() / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist", type=Path, metavar="FILE", help="images to use instead")
    parser.add_argument("--rows", type=int, default=6000, help="the most images to use")
    parser.add_argument("--hidden", type=int, default=16, help="hidden units in each machine")
    parser.add_argument("--max-steps", type=int, default=10_000)
    parser.add_argument("--figure", default="digits.png")
    arguments = parser.parse_args()

    images = binary_images(arguments.mnist)[: arguments.rows]
    shape, rows = images.shape[1:], images.reshape(len(images), -1).astype(int)
    train, test = np.split(rows, [len(rows) * 5 // 6])
    pictures = {"Observed": test[:NUM_SHOWN]}
    for kind in ("rbm", "bm"):
        machine = fit_boltzmann(
            kind,
            train,
            hidden=arguments.hidden,
            test=test,
            max_steps=arguments.max_steps,
            progress=True,
        )
        print(machine, end="\n\n")
        pictures[kind.upper()] = machine.reconstruct(test[:NUM_SHOWN]).to_numpy()

    figure = Figure(figsize=(0.7 * NUM_SHOWN + 0.5, 2.4), layout="constrained")
    for axes, (label, row) in zip(figure.subplots(3, NUM_SHOWN), pictures.items(), strict=True):
        for ax, pixels in zip(axes, row, strict=False):
            ax.imshow(pixels.reshape(shape), cmap="gray_r", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
        axes[0].set_ylabel(label)
    figure.savefig(arguments.figure, dpi=110)
    print(f"Figure: {arguments.figure}")


if __name__ == "__main__":
    main()
