"""Training images: crops of photographs, and synthetic content that photographs seldom have."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter, zoom

# Common English letters, with spaces in roughly their natural proportion.
TEXT_CHARACTERS = list("etaoinshrdlucmfwypgEATS0123.,      ")


def load_photos(directory):
    """Load the images in `directory` as grayscale Pillow images, sorted by name."""
    suffixes = Image.registered_extensions()
    paths = [path for path in sorted(directory.iterdir()) if path.suffix.lower() in suffixes]
    return [Image.open(path).convert("L") for path in paths]


def sample_crop(photos, size, rng):
    """Return a square crop of a random photo, at a random position and scale."""
    photo = photos[rng.integers(len(photos))]
    source_size = min(size * 2 ** rng.uniform(-0.15, 1.5), *photo.size)
    left, top = rng.random(2) * np.subtract(photo.size, source_size)
    box = (left, top, left + source_size, top + source_size)
    crop = photo.resize((size, size), Image.Resampling.LANCZOS, box)
    return np.asarray(crop, np.float32) / 255


def synthesize_image(photo, rng):
    """Return stars, text, line art or stripes in the shape of the square array `photo`.

    Stripes, which are half of the results, are added to `photo`. The others replace it.
    """
    generators = [draw_stars, draw_text, draw_shapes, add_stripes, add_stripes, add_stripes]
    generate = rng.choice(generators)
    return generate(photo, rng).astype(np.float32)


def draw_stars(photo, rng):
    draws = rng.random(photo.shape)
    density = 10 ** rng.uniform(-3.3, -1.7)
    stars = (draws < density) * rng.random(photo.shape)
    return gaussian_filter(stars, sigma=rng.choice([0, 0, 0.7]))


def draw_text(photo, rng):
    size = len(photo)
    font_size = int(rng.integers(9, 28))
    line_lengths = rng.integers(0, 3 * size // font_size, size // font_size)
    lines = ["".join(rng.choice(TEXT_CHARACTERS, length)) for length in line_lengths]
    canvas = Image.new("L", photo.shape)
    font = ImageFont.load_default(font_size)
    ImageDraw.Draw(canvas).text((3, 3), "\n".join(lines), fill=255, font=font)
    return np.asarray(canvas) / 255


def draw_shapes(photo, rng):
    canvas = Image.new("L", photo.shape)
    draw = ImageDraw.Draw(canvas)
    for _ in range(rng.integers(3, 30)):
        corners = rng.integers(0, len(photo), (2, 2))
        intensity = int(rng.integers(256))
        draw_shape = rng.choice([draw.line, draw.line, draw.ellipse, draw.rectangle])
        if draw_shape != draw.line:
            corners = np.sort(corners, axis=0)  # A bounding box starts at its top left corner.
        draw_shape(corners.ravel().tolist(), fill=intensity)
    return np.asarray(canvas) / 255


def add_stripes(photo, rng):
    """Add regions of sinusoids, either straight or warped as on fabric."""

    def sample_smooth_field():
        return zoom(rng.standard_normal((4, 4)), len(photo) / 4, order=2)

    rows, columns = np.indices(photo.shape)
    for _ in range(rng.integers(1, 4)):
        frequencies = rng.uniform(-np.pi, np.pi, 2) * rng.choice([0.4, 0.7, 1])
        if rng.random() < 0.15:
            frequencies = np.pi * rng.integers(0, 2, 2)  # Zero or the Nyquist frequency.
        warp = rng.choice([0, 4, 12]) * sample_smooth_field()
        stripes = np.cos(frequencies[0] * rows + frequencies[1] * columns + warp)
        region_mask = np.clip(8 * (sample_smooth_field() - rng.uniform(-1.5, 1)), 0, 1)
        photo = photo + region_mask * stripes * rng.uniform(0.03, 0.3)
    return photo
