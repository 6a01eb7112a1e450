"""Render the figures of the manual's task pages into docs/images/, from the sample images."""

from pathlib import Path

import numpy as np
from common import run_sections
from instruments import create_stroke_mask
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

import cs_image

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs/images"


def save_figure(name, image):
    cs_image.write_picture(OUTPUT_DIRECTORY / name, image)


def render_missing_pixels():
    photo = cs_image.sample("chelsea")[20:280, 100:400]
    mask = create_stroke_mask(photo.shape[:2], np.random.default_rng(1))
    result = cs_image.recover_pixels(photo, mask)
    save_figure("missing-pixels.jpg", result.side_by_side(error_map=True))


def render_mri():
    phantom = resize(shepp_logan_phantom(), (256, 256))
    frequencies = np.fft.fftfreq(256)
    radii = np.hypot.outer(frequencies, frequencies)
    sampling_density = (0.07 / (radii + 1e-9)) ** 1.7
    mask = np.random.default_rng(0).random(phantom.shape) < sampling_density
    result = cs_image.recover_kspace(np.fft.fft2(phantom, norm="ortho"), mask)
    save_figure("mri.jpg", result.side_by_side(error_map=True))


def render_bands():
    wavelengths = np.linspace(700, 400, 30)
    rgb_centers = np.array([[620], [540], [450]])
    spectra = np.exp(-(((wavelengths - rgb_centers) / 70) ** 2))
    spectra /= spectra.sum(axis=0)
    cube = cs_image.sample("coffee")[50:350, 150:450] @ spectra
    save_figure("bands.jpg", cs_image.reconstruct(cube, ratio=0.1).side_by_side())


def render_error_map():
    result = cs_image.reconstruct(cs_image.sample("camera")[40:320, 130:410], ratio=0.1)
    save_figure("error-map.jpg", result.side_by_side(error_map=True))


def render_adaptive():
    result = cs_image.reconstruct(cs_image.sample("camera"), ratio=0.1, operator="adaptive")
    save_figure("adaptive.jpg", result.side_by_side())


SECTIONS = {
    "missing_pixels": render_missing_pixels,
    "mri": render_mri,
    "bands": render_bands,
    "error_map": render_error_map,
    "adaptive": render_adaptive,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS)
