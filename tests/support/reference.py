"""Slow, plain-NumPy reference implementations of the package's operators and kernels.

The operators follow docs/measurement-files.md. This module must not import the package.
"""

import math
import zlib
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.special

MULTILEVEL_LAYOUTS = [
    (0, 0, 0, 0, 0, 0),
    (100, 18, 110, 4, 400, 1),
    (400, 235, 620, 45, 2000, 3),
    (1000, 500, 1700, 150, 2300, 12),
    (2500, 1400, 2400, 350, 2150, 100),
    (5000, 2400, 2100, 650, 1850, 170),
    (7500, 2600, 1100, 900, 1000, 230),
    (10000, 0, 0, 0, 0, 0),
]


def run_splitmix64(state, count):
    outputs = []
    for _ in range(count):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        outputs.append(z ^ z >> 31)
    return outputs


def generate_words(seed, stream, count):
    stream_state = run_splitmix64(seed, stream + 1)[-1]
    return run_splitmix64(stream_state, count)


def generate_permutation(seed, stream, size):
    words = generate_words(seed, stream, size)
    return sorted(range(size), key=lambda index: words[index])


def generate_subset(seed, stream, size, count):
    return sorted(generate_permutation(seed, stream, size)[:count])


def generate_gaussian_matrix(row_count, column_count, seed):
    """Return the Gram-Schmidt orthonormalization of seeded normal rows."""
    words = generate_words(seed, 0, row_count * column_count)
    uniforms = [((word >> 12) + 0.5) / 2**52 for word in words]
    q, r = np.linalg.qr(scipy.special.ndtri(uniforms).reshape(row_count, column_count).T)
    return (q * np.sign(np.diag(r))).T


def compute_edges(length, chunk_size):
    """Split `length` into chunks, of which the last absorbs the remainder."""
    chunk_count = max(length // chunk_size, 1)
    return [*range(0, chunk_count * chunk_size, chunk_size), length]


def apply_scramble(x, count, seed, stream):
    size = len(x)
    if not size:
        return []
    run_count = size // 16
    runs = generate_permutation(seed, stream, run_count)
    rotations = generate_words(seed, stream + 1, run_count)
    order = [
        16 * run + (rotation + j) % 16
        for run, rotation in zip(runs, rotations, strict=True)
        for j in range(16)
    ]
    order += range(16 * run_count, size)
    values = np.array(x[order], float)

    sign_words = generate_words(seed, stream + 2, size // 64 + 1)
    signs = np.array([1 - 2 * (sign_words[i // 64] >> i % 64 & 1) for i in range(size)])
    for start, stop in pairwise(compute_edges(size, 16384)):
        span = 2 ** int(math.log2(stop - start))
        row_count = min(span, 1024)
        offsets = [start] if span == stop - start else [start, stop - span]
        for offset in offsets:
            columns = (values * signs)[offset : offset + span].reshape(row_count, -1)
            transformed = scipy.linalg.hadamard(row_count) @ columns / math.sqrt(row_count)
            values[offset : offset + span] = transformed.ravel()
    return values[generate_subset(seed, stream + 3, size, count)]


def measure_uniform(plane, count, seed):
    return apply_scramble(plane.ravel(), count, seed, 0)


def measure_pixels(plane, count, seed):
    return plane.ravel()[generate_subset(seed, 0, plane.size, count)]


def measure_blocks(plane, matrix):
    block_size = math.isqrt(matrix.shape[1])
    values = []
    for top in range(0, plane.shape[0], block_size):
        for left in range(0, plane.shape[1], block_size):
            block = plane[top : top + block_size, left : left + block_size]
            padded = np.zeros((block_size, block_size))
            padded[: block.shape[0], : block.shape[1]] = block
            values.extend(matrix @ padded.ravel())
    return values


def compute_tiled_dct(plane):
    """Return the DCT of each tile, and the squared frequency of each coefficient."""
    spectrum = np.empty(plane.shape)
    squared_radii = np.empty(plane.shape, int)
    for top, bottom in pairwise(compute_edges(plane.shape[0], 256)):
        for left, right in pairwise(compute_edges(plane.shape[1], 256)):
            tile = np.s_[top:bottom, left:right]
            spectrum[tile] = scipy.fft.dctn(plane[tile], norm="ortho")
            height, width = bottom - top, right - left
            u, v = np.indices((height, width))
            tile_radii = (1024 * u // height) ** 2 + (1024 * v // width) ** 2
            if min(plane.shape) >= 32:
                tile_radii[0, -1] = tile_radii[-1, 0] = tile_radii[-1, -1] = 1
            squared_radii[tile] = tile_radii
    return spectrum, squared_radii


def measure_multilevel(plane, count, seed):
    spectrum, squared_radii = compute_tiled_dct(plane)
    budget = Fraction(10000 * count, plane.size)
    lower, upper = next(pair for pair in pairwise(MULTILEVEL_LAYOUTS) if budget <= pair[1][0])
    t = (budget - lower[0]) / (upper[0] - lower[0])
    # The measured and unmeasured counts of subbands 2 to 4, in the notation of the specification.
    m2, u2, m3, u3, m4 = (
        int((low + t * (high - low)) * plane.size / 10000)
        for low, high in zip(lower[1:], upper[1:], strict=True)
    )
    edges = np.cumsum([count - m2 - m3 - m4, m2 + u2, m3 + u3])
    order = np.argsort(squared_radii.ravel(), kind="stable")
    direct, *subbands = (spectrum.ravel()[np.sort(indices)] for indices in np.split(order, edges))
    scrambles = [
        apply_scramble(subbands[index], subband_count, seed, 4 * index)
        for index, subband_count in enumerate((m2, m3, m4))
    ]
    return np.concatenate([direct, *scrambles])


def build_lapped_matrix(length, block_size):
    """Return the lapped transform of one axis, with a row of NaN for each padding index."""
    block_count = math.ceil(length / block_size)
    edges = [index * length // block_count for index in range(block_count + 1)]
    overlap = min(np.diff(edges)) // 2
    folding = np.eye(length)
    for edge in edges[1:-1]:
        for j in range(overlap):
            angle = math.pi / 4 * (1 - (j + 0.5) / overlap)
            cos, sin = math.cos(angle), math.sin(angle)
            pair = [edge - 1 - j, edge + j]
            folding[pair] = np.array([[cos, -sin], [sin, cos]]) @ folding[pair]
    rows = np.full((block_count, block_size, length), np.nan)
    for index, (start, stop) in enumerate(pairwise(edges)):
        dct_type = 4 if stop < length else 2
        cosines = scipy.fft.dct(folding[start:stop], dct_type, axis=0, norm="ortho")
        w = cosines.sum(axis=1)
        w[0] += np.linalg.norm(w)
        rows[index, : stop - start] = cosines - 2 * np.outer(w, w @ cosines) / (w @ w)
        rows[index, 0] *= -1
    return rows.reshape(-1, length)


def compute_lapped_transform(plane, block_size):
    """Return the padded coefficients of `plane`, with NaN in the padding."""
    height, width = plane.shape
    return (
        build_lapped_matrix(height, block_size) @ plane @ build_lapped_matrix(width, block_size).T
    )


def measure_adaptive(plane, block_size, choices, counts, seed):
    padded = compute_lapped_transform(plane, block_size)
    coefficients = padded[~np.isnan(padded)]
    tiers = np.frombuffer(zlib.decompress(choices), "u1")
    scrambles = [
        apply_scramble(coefficients[tiers == tier], counts[tier], seed, 4 * (tier - 1))
        for tier in range(1, len(counts))
    ]
    return np.concatenate([coefficients[tiers == 0], *scrambles])


class Candidate(NamedTuple):
    """A measurement with the frequencies (u, v) that variable-density sampling may select."""

    u: int
    v: int
    draw_index: int
    value: float


def sample_variable_density(candidates, shape, count, seed):
    """Return the values of the selected `candidates`, from low to high frequency."""
    words = generate_words(seed, 0, max(candidate.draw_index for candidate in candidates) + 1)

    def compute_squared_radius(candidate):
        vertical = candidate.u * max(shape) // shape[0]
        horizontal = candidate.v * max(shape) // shape[1]
        return vertical**2 + horizontal**2

    def compute_priority(index):
        squared_radius = compute_squared_radius(candidates[index])
        draw = (words[candidates[index].draw_index] >> 12) + 0.5
        return draw * squared_radius * math.sqrt(math.sqrt(squared_radius))

    indices = sorted(range(len(candidates)), key=compute_priority)[:count]
    selected = [candidates[index] for index in sorted(indices)]
    return np.array([candidate.value for candidate in sorted(selected, key=compute_squared_radius)])


def measure_fourier(plane, count, seed):
    height, width = plane.shape
    spectrum = np.fft.rfft2(plane, norm="ortho")
    candidates = []
    for draw_index, ((row, column), z) in enumerate(np.ndenumerate(spectrum)):
        is_self_conjugate_column = 2 * column % width == 0
        if is_self_conjugate_column and 2 * row % height == 0:
            parts = [z.real]
        elif is_self_conjugate_column and 2 * row > height:
            parts = []
        else:
            parts = [2**0.5 * z.real, 2**0.5 * z.imag]
        candidates += [
            Candidate(min(row, height - row), column, draw_index, part) for part in parts
        ]
    return sample_variable_density(candidates, plane.shape, count, seed)


def build_walsh_functions(length):
    """Return the functions of one axis in natural order, and their ranks by sign changes."""
    bit_count = (length - 1).bit_length()
    indices = [k for k in range(2**bit_count) if int(f"{k:0{bit_count}b}"[::-1], 2) < length]
    rows = scipy.linalg.hadamard(2**bit_count)[indices]
    sign_change_counts = (np.diff(rows) != 0).sum(axis=1)
    return rows[:, indices], np.argsort(np.argsort(sign_change_counts))


def measure_hadamard(plane, count, seed):
    vertical_functions, u = build_walsh_functions(plane.shape[0])
    horizontal_functions, v = build_walsh_functions(plane.shape[1])
    spectrum = vertical_functions @ plane @ horizontal_functions.T / math.sqrt(plane.size)
    candidates = [
        Candidate(int(u[row]), int(v[column]), draw_index, value)
        for draw_index, ((row, column), value) in enumerate(np.ndenumerate(spectrum))
    ]
    return sample_variable_density(candidates, plane.shape, count, seed)


def filter_patch_group(patches, threshold):
    """Return the `patches`, nearest first, with shrunk singular values, and their weight."""
    mean = patches.mean(axis=0)
    centered = patches - mean
    left, singular_values, right = np.linalg.svd(centered, full_matrices=False)
    gains = 1 - 1.25 * threshold / (singular_values**2 + threshold)
    filtered = (left * (singular_values * gains)) @ right + mean
    gram_matrix = centered[::-1] @ centered[::-1].T + threshold * np.eye(len(patches))
    rank = np.sum(1 - threshold / np.diag(np.linalg.cholesky(gram_matrix)) ** 2)
    return filtered, 1 / (3 + rank)


def denoise_low_rank(
    image,
    sigma,
    *,
    patch_size,
    stride,
    group_size,
    search_radius,
    bucket_count,
    aggregated_count,
    threshold_scale,
    distance_penalty,
):
    """Return the first call of `LowRankDenoiser` on an image without flat regions."""
    margin = search_radius + 2 * patch_size + 16 * stride
    padded = np.pad(image.astype(float), margin, "symmetric")
    sums = np.zeros_like(padded)
    weights = np.zeros_like(padded)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (patch_size, patch_size))
    offsets = slice(-search_radius, search_radius + 1)
    dx, dy = np.mgrid[offsets, offsets].reshape(2, -1)
    noise_energy = (patch_size * sigma) ** 2
    # The kernel processes 16 reference patches at once, including those in the right margin.
    covered_width = math.ceil(image.shape[1] / (16 * stride)) * 16 * stride
    for y in range(margin, margin + image.shape[0], stride):
        for x in range(margin, margin + covered_width, stride):
            candidates = windows[y + dy, x + dx].reshape(dx.size, -1)
            costs = ((candidates - windows[y, x].ravel()) ** 2).sum(axis=1)
            costs += distance_penalty * noise_energy * np.hypot(dy, dx)
            bucket_minima = [
                bucket + bucket_count * np.argmin(costs[bucket::bucket_count])
                for bucket in range(bucket_count)
            ]
            matches = sorted(bucket_minima, key=costs.__getitem__)[:group_size]
            patches, weight = filter_patch_group(
                candidates[matches], threshold_scale * noise_energy
            )
            for match, patch in zip(matches[:aggregated_count], patches, strict=False):
                top, left = y + dy[match], x + dx[match]
                region = np.s_[top : top + patch_size, left : left + patch_size]
                sums[region] += weight * patch.reshape(patch_size, patch_size)
                weights[region] += weight
    interior = np.s_[margin:-margin, margin:-margin]
    return sums[interior] / weights[interior]
