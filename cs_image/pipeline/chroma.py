"""The two chroma planes as one problem, for a solver that guides them by luma."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cs_image.operators.combinators import BlockDiagonal
from cs_image.pipeline.problems import Subproblem


def join_chroma_planes(subproblems: Sequence[Subproblem]) -> list[Subproblem]:
    """Return the luma subproblem, and one for the stack of both chroma planes."""
    luma, *chroma = subproblems
    problems = [subproblem.problem for subproblem in chroma]
    starts = [problem.start for problem in problems if problem.start is not None]
    stacked = replace(
        problems[0],
        op=BlockDiagonal([problem.op for problem in problems]),
        y=np.concatenate([problem.y for problem in problems]),
        start=np.array(starts) if starts else None,
    )
    plane_indices = [index for subproblem in chroma for index in subproblem.plane_indices]
    return [luma, Subproblem(stacked, plane_indices)]
