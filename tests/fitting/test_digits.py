"""The digits example reads each form in which MNIST is distributed."""

import gzip
import runpy
from pathlib import Path

import numpy as np
import pytest

binary_images = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "digits.py"))[
    "binary_images"
]
IMAGES = np.random.default_rng(0).integers(256, size=(30, 5, 5), dtype=np.uint8)


@pytest.mark.parametrize("name", ["images-ubyte", "images-ubyte.gz", "mnist.npz", "mnist.csv"])
def test_each_form_gives_the_same_pixels(name, tmp_path):
    path = tmp_path / name
    idx = np.array([0x803, *IMAGES.shape], ">u4").tobytes() + IMAGES.tobytes()
    if name.endswith(".npz"):
        np.savez(path, x_train=IMAGES)
    elif name.endswith(".csv"):
        rows = np.column_stack([np.arange(30) % 10, IMAGES.reshape(30, -1)])
        np.savetxt(path, rows, fmt="%d", delimiter=",")
    else:
        path.write_bytes(gzip.compress(idx) if name.endswith(".gz") else idx)
    np.testing.assert_array_equal(binary_images(path), IMAGES > 127)


def test_a_file_of_labels_is_refused(tmp_path):
    (tmp_path / "labels").write_bytes(b"\x00\x00\x08\x01" + bytes(40))
    with pytest.raises(SystemExit, match="not an IDX file of images"):
        binary_images(tmp_path / "labels")
