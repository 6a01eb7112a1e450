"""Figures, test problems and baselines for the course notebooks. See docs/teaching.md."""

from cs_image.experiments.published.phase import donoho_tanner
from cs_image.experiments.published.signals import rsnr_db, spike_instance
from cs_image.solvers.sparse.reweighted import half_interquartile_range
from cs_image.teaching.geometry import circle_plot, coherence_plot, norm_balls
from cs_image.teaching.images import (
    approximate,
    gray_sample,
    low_frequencies,
    photodiode,
    reconstruct_apart,
    shrunk,
)
from cs_image.teaching.mri import coil_maps, phantom, random_lines
from cs_image.teaching.outputs import Plot, Slider, Table, slider
from cs_image.teaching.plots import (
    coefficient_maps,
    curves,
    fit_plot,
    gallery,
    phase_diagram,
    race_plot,
    stems,
    transition_plot,
)
from cs_image.teaching.sampling import pursuit_plot, sampling_plot
from cs_image.teaching.style import for_a_hall
from cs_image.teaching.vectors import (
    iterates,
    meridian_shrink,
    race,
    soft_threshold,
    spikes,
    transition,
)

__all__ = [
    "Plot",
    "Slider",
    "Table",
    "approximate",
    "circle_plot",
    "coefficient_maps",
    "coherence_plot",
    "coil_maps",
    "curves",
    "donoho_tanner",
    "fit_plot",
    "for_a_hall",
    "gallery",
    "gray_sample",
    "half_interquartile_range",
    "iterates",
    "low_frequencies",
    "meridian_shrink",
    "norm_balls",
    "phantom",
    "phase_diagram",
    "photodiode",
    "pursuit_plot",
    "race",
    "race_plot",
    "random_lines",
    "reconstruct_apart",
    "rsnr_db",
    "sampling_plot",
    "shrunk",
    "slider",
    "soft_threshold",
    "spike_instance",
    "spikes",
    "stems",
    "transition",
    "transition_plot",
]
