"""Checks that a figure is legible on a slide, and that every value in dB names its metric."""

import re
from itertools import combinations
from unittest.mock import patch

from matplotlib.text import Text

from cs_image.reports.style import encode_png
from cs_image.teaching import outputs

SLIDE_WIDTH_INCHES = 13.33
MIN_FONT_SIZE = 20  # In points, once the figure is scaled to the width of a slide.


def find_unlabeled_decibels(texts):
    """Return the texts that give a value in dB without saying whether it is PSNR or R-SNR."""
    return [
        text for text in texts if re.search(r"\bdB\b", text) and not re.search("PSNR|R-SNR", text)
    ]


def check_legibility(figure):
    """Assert that no text is small, clipped or overlapping. Return the PNG and all texts."""
    with patch.object(Text, "draw", autospec=True, side_effect=Text.draw) as draw:
        png = encode_png(figure)
    drawn_texts = dict.fromkeys(call.args[0] for call in draw.call_args_list)
    boxes = {
        text: text.get_window_extent().padded(-1)
        for text in drawn_texts
        if text.get_visible() and text.get_text()
    }
    for text, box in boxes.items():
        slide_font_size = text.get_size() * SLIDE_WIDTH_INCHES / figure.get_figwidth()
        assert slide_font_size >= MIN_FONT_SIZE, f"too small: {text}"
        assert all(figure.bbox.contains(*corner) for corner in box.corners()), f"clipped: {text}"
    for first, second in combinations(boxes, 2):
        assert not boxes[first].overlaps(boxes[second]), f"overlap: {first} and {second}"
    strings = [text.get_text() for text in boxes]
    unlabeled = find_unlabeled_decibels(strings)
    assert not unlabeled, f"dB without PSNR or R-SNR: {unlabeled}"
    return png, strings


def install_legibility_check():
    """Check every `Plot` that this process displays. Return a list that collects their texts."""
    figure_texts = []

    def encode_checked_png(figure):
        png, texts = check_legibility(figure)
        figure_texts.extend(texts)
        return png

    outputs.encode_png = encode_checked_png
    return figure_texts
