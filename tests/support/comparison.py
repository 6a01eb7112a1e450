"""Small images, trivial solvers and file readers for the tests of `compare`."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest

from cs_image import sample, write_picture

GRAY_IMAGE = sample("camera")[::16, ::16]
COLOR_IMAGE = sample("chelsea")[::10, ::10]
UINT8_IMAGE = np.rint(255 * GRAY_IMAGE).astype(np.uint8)
ONE_IMAGE = {"camera": UINT8_IMAGE}
TWO_IMAGES = {"camera": UINT8_IMAGE, "transposed": UINT8_IMAGE.T}
SINGLE_CASE = {"solvers": "tv", "ratios": 0.3}
# Orthonormal rows for blocks of 12 × 12 pixels.
PHI = np.linalg.qr(np.random.default_rng(0).normal(size=(144, 144)))[0].astype(np.float32)


def back_project(A, y, gain=1.0):
    return gain * (A.T @ y)


def attenuate(A, y):
    return 0.5 * (A.T @ y)


def exit_on_first_call(A, y, marker_path):
    """Back-project, unless `marker_path` is missing: then write the PID there, and exit at once.

    On a cluster, this terminates exactly one worker while it is running a job.
    """
    try:
        with Path(marker_path).open("x") as file:
            file.write(str(os.getpid()))
    except FileExistsError:
        return A.T @ y
    os._exit(1)


def write_input_directory():
    """Write a grayscale and a color image to in/, and return its absolute path."""
    write_picture("in/camera.png", GRAY_IMAGE)
    write_picture("in/cat.PNG", COLOR_IMAGE)
    return Path("in").resolve()


def parse_strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def read_csv_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
