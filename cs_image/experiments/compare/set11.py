"""Published results on Set11, which are shown if a comparison matches their protocol exactly."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from cs_image.experiments.compare.grid import Grid

# `hash_array` of the uint8 images and the float32 matrices in the GitHub repository
# jianzhangcs/ISTA-Net-PyTorch.
IMAGE_DIGESTS = {
    "Monarch": "7c23a4929886228f",
    "Parrots": "c1158590a2ac6b40",
    "barbara": "dac82e446e9de42e",
    "boats": "6a5113727377444f",
    "cameraman": "745ed1d9bddf0685",
    "fingerprint": "f3deb077e72fa334",
    "flinstones": "8714f1f678ebd12e",
    "foreman": "62e192df32c087bb",
    "house": "e0b8837461799281",
    "lena256": "cba08bb8c4eb3a91",
    "peppers256": "d86074c50fe357d2",
}
PSNR_BY_MATRIX_DIGEST = {
    "07d86654d74c64a2": {"ISTA-Net+": 26.64, "COAST": 28.69, "DP-DUN": 29.42},  # phi_0_10_1089
    "e96163ffe5e59c6b": {"ISTA-Net+": 32.59, "DP-DUN": 34.75},  # phi_0_25_1089
}
_SAME_MATRIX_METHODS = ("ISTA-Net+",)
_CITATIONS = {
    "ISTA-Net+": "Zhang and Ghanem, CVPR 2018, as tabled in the GitHub repository"
    " Guaishou74851/CASNet",
    "COAST": "You, Zhang, Xie, Chen and Ma, IEEE Transactions on Image Processing, 2021, as tabled"
    " in the GitHub repository jianzhangcs/COAST",
    "DP-DUN": "Song, Chen and Zhang, IEEE Transactions on Image Processing, 2023, as tabled in the"
    " GitHub repository songjiechong/DPC-DUN",
}


@dataclass(frozen=True)
class PublishedScore:
    """The published mean PSNR of another method on Set11.

    Attributes
    ----------
    name : str
        The name of the method.
    matrix : str
        The name of the matrix in this comparison that the score corresponds to.
    psnr_db : float
        The mean PSNR.
    same_matrix : bool
        Whether the method was tested with this matrix, or only with a Gaussian matrix of its size.
    source : str
        The citation.
    """

    name: str
    matrix: str
    psnr_db: float
    same_matrix: bool
    source: str

    @property
    def label(self) -> str:
        """The row label in the tables."""
        return f"{self.name} (published, same {'matrix' if self.same_matrix else 'protocol'})"


def find_published_scores(
    grid: Grid, image_digests: Iterable[str], peak: float | None
) -> list[PublishedScore]:
    """Return the published scores that are comparable with the noiseless means."""
    digests = islice(image_digests, len(IMAGE_DIGESTS) + 1)
    is_set11 = sorted(digests) == sorted(IMAGE_DIGESTS.values())
    # No other sensing option changes the noiseless measurements of a grayscale image.
    alters_measurements = grid.sensing.is_sparsifying or grid.sensing.bits is not None
    if not is_set11 or alters_measurements or peak != 1 or 0 not in grid.noise_levels:
        return []
    return [
        PublishedScore(name, matrix.name, psnr_db, name in _SAME_MATRIX_METHODS, _CITATIONS[name])
        for matrix in grid.matrices
        for name, psnr_db in PSNR_BY_MATRIX_DIGEST.get(matrix.digest, {}).items()
    ]


def generate_set11_notes(grid: Grid, scores: Sequence[PublishedScore]) -> Iterator[str]:
    """Yield the citations for `scores`, or the reason why a published matrix has no scores."""
    if scores:
        yield (
            "The published figures are those of trained networks, and were not measured here. Same"
            " matrix means this very matrix; same protocol means a Gaussian matrix of its size,"
            " which may be another. Some of csimage's constants were chosen on Set11."
        )
        yield from dict.fromkeys(f"{score.name}: {score.source}." for score in scores)
    elif any(matrix.digest in PSNR_BY_MATRIX_DIGEST for matrix in grid.matrices):
        yield (
            "The published figures for this matrix are left out: they hold only for the eleven"
            " pictures of Set11, measured without noise and scored against a peak of 255."
        )
