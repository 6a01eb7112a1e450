"""Render a fit as a self-contained HTML page."""

from collections.abc import Sequence
from typing import NamedTuple

from cs_image.fitting.fit import ChannelFit, Fit
from cs_image.reports import fit_tables
from cs_image.reports.fit_figure import fit_figure
from cs_image.reports.page import render_template
from cs_image.reports.style import encode_png
from cs_image.reports.table import TextTable


class _ChannelSection(NamedTuple):
    """The tables of one channel. `best_row` is None if it has too few coefficients to fit."""

    heading: str
    best_row: int | None
    pooled_table: TextTable
    subband_table: TextTable
    detail_table: TextTable


def render_fit_page(
    result: Fit, title: str, *, png: bytes | None = None, notes: Sequence[str] = ()
) -> str:
    """Return the HTML. `png` is the figure if it is already rendered; `notes` follow the fit's."""
    basis_note = f"Detail coefficients of {result.wavelet} to level {result.levels}."
    return render_template(
        "fit.html.jinja",
        image_name=title,
        summary=result.summary,
        explanation=result.explanation,
        notes=[basis_note, *result.notes, *notes],
        figure_png=png or encode_png(fit_figure(result)),
        sections=[_build_section(channel) for channel in result.channels],
    )


def _build_section(channel: ChannelFit) -> _ChannelSection:
    best_family = channel.best_of_all
    pooled_rows = fit_tables.format_family_rows(channel)
    subband_rows = fit_tables.format_subband_rows(channel)
    detail_header = ("subband", *fit_tables.FAMILY_HEADER)
    detail_rows = [
        (subband.name, *row)
        for subband in channel.subbands
        for row in fit_tables.format_family_rows(subband)
    ]
    return _ChannelSection(
        heading=fit_tables.format_caption(channel),
        best_row=list(channel.fits).index(best_family) if best_family else None,
        pooled_table=TextTable("", fit_tables.FAMILY_HEADER, pooled_rows, label_column_count=2),
        subband_table=TextTable("", fit_tables.SUBBAND_HEADER, subband_rows, label_column_count=3),
        detail_table=TextTable("", detail_header, detail_rows, label_column_count=3),
    )
