"""Plug-and-play solvers: a denoiser and an annealing schedule on one ADMM loop."""

from cs_image.solvers.pnp.presets import Preset
from cs_image.solvers.pnp.schedule import Schedule
from cs_image.solvers.pnp.solver import PlugAndPlay

__all__ = ["PlugAndPlay", "Preset", "Schedule"]
