"""Every operator survives the standard pickle, without its caches."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from cs_image import Patterns, PictureOperator, measure, operator, sample
from cs_image.operators.adaptive import Probes
from cs_image.operators.block import Block
from cs_image.operators.coils import Coils
from cs_image.operators.combinators import (
    BlockDiagonal,
    OffsetInvariant,
    RowSubset,
    reshape_operator,
)
from cs_image.operators.dense import Matrix
from cs_image.operators.external import ExternalOperator
from cs_image.operators.fourier import FourierMask
from cs_image.operators.matrix import ColumnSubset, as_operator
from cs_image.operators.normalized import Normalized
from cs_image.operators.projection import Projection
from cs_image.transforms.lapped import LappedTransform
from support.operators import pickle_round_trip

SHAPE = (12, 10)
ENTRIES = np.random.default_rng(0).standard_normal((40, 120))
MASKS = ENTRIES.reshape(-1, *SHAPE) > 0


def create_lambda_operator(entries=ENTRIES):
    return LinearOperator(
        entries.shape, lambda x: entries @ x, lambda y: entries.conj().T @ y, dtype=entries.dtype
    )


def create_local_class_operator():
    class EveryOtherRow(PictureOperator):
        shape = SHAPE
        count = 60
        orthonormal = True

        def forward(self, x):
            return x[::2].flatten()

        def adjoint(self, y):
            x = np.zeros(self.shape, y.dtype)
            x[::2] = y.reshape(6, 10)
            return x

    return EveryOtherRow()


def create_column_subset():
    op = ColumnSubset(Matrix(ENTRIES))
    op.add_columns(np.array([7, 3, 50]))
    return op


def wrap_external(A, shape=SHAPE, **options):
    return ExternalOperator(A).to_image_operator(shape, **options)


OPERATOR_FACTORIES = {
    "adaptive": lambda: measure(sample("camera")[::8, ::8], operator="adaptive").operators[0],
    "probes": lambda: Probes(LappedTransform((40, 40), 16), seed=1),
    "block matrix": lambda: Block(SHAPE, 4 * 40, 0, ENTRIES[:, :64].astype(np.float32)),
    "coils": lambda: Coils(ENTRIES[:2].reshape(2, *SHAPE) * (1 + 1j), MASKS[0]),
    "fourier mask": lambda: FourierMask(np.ones(SHAPE, bool)),
    "matrix": lambda: Matrix(ENTRIES),
    "patterns": lambda: Patterns(MASKS, (24, 10)),
    "column subset": create_column_subset,
    "reshaped": lambda: reshape_operator(Matrix(ENTRIES), SHAPE),
    "block diagonal": lambda: BlockDiagonal([Patterns(MASKS), operator("uniform", SHAPE)]),
    "row subset": lambda: RowSubset(Patterns(MASKS), np.arange(40) % 3 > 0),
    "offset invariant": lambda: OffsetInvariant(Patterns(MASKS), np.ones(40)),
    "normalized": lambda: Normalized(Patterns(MASKS)),
    "external array": lambda: wrap_external(ENTRIES),
    "external stack": lambda: wrap_external(ENTRIES, (6, 10, 2)),
    "external sparse": lambda: wrap_external(sparse.csr_array(ENTRIES)),
    "external lambdas": lambda: wrap_external(create_lambda_operator()),
    "external complex lambdas": lambda: wrap_external(
        create_lambda_operator(ENTRIES + 1j * ENTRIES[::-1]), is_complex_signal=True
    ),
    "external local class": lambda: wrap_external(create_local_class_operator()),
    "external builtin": lambda: wrap_external(operator("multilevel", SHAPE).linear()),
    "vector lambdas": lambda: as_operator(create_lambda_operator()),
}


@pytest.mark.parametrize("name", OPERATOR_FACTORIES)
def test_unpickled_operator_gives_identical_products(name):
    op = OPERATOR_FACTORIES[name]()
    x = np.random.default_rng(1).standard_normal(op.shape)
    y = op.forward(x)

    restored = pickle_round_trip(op)

    assert restored.orthonormal == op.orthonormal
    np.testing.assert_array_equal(restored.forward(x), y)
    np.testing.assert_array_equal(restored.adjoint(y), op.adjoint(y))


@pytest.mark.parametrize(
    "create_operator",
    [
        pytest.param(lambda: operator("gaussian", (32, 32)), id="gaussian"),
        pytest.param(lambda: operator("hadamard", (30, 20), 0.9), id="hadamard"),
        pytest.param(lambda: operator("block", (40, 40), 0.1), id="block"),
        pytest.param(lambda: Matrix(ENTRIES), id="matrix"),
        pytest.param(lambda: Patterns(MASKS), id="patterns"),
    ],
)
def test_pickle_excludes_caches(create_operator):
    op = create_operator()
    initial_size = len(pickle.dumps(op))

    Projection(op)(op.forward(np.ones(op.shape, np.float32)))

    assert len(pickle.dumps(op)) == initial_size


def test_block_pickle_holds_one_copy_of_custom_matrix():
    matrix = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    assert len(pickle.dumps(Block((40, 40), 9 * 64, 0, matrix))) < 1.1 * matrix.nbytes


def test_unpickled_projection_rebuilds_preconditioner():
    projection = Projection(Patterns(MASKS), np.arange(40) % 5 > 0)
    b = ENTRIES[:, 0]
    np.testing.assert_array_equal(pickle_round_trip(projection)(b).x, projection(b).x)


@pytest.mark.slow
def test_operator_of_lambdas_loads_in_another_process():
    op = wrap_external(create_lambda_operator())
    script = (
        "import pickle, sys, numpy; op = pickle.load(sys.stdin.buffer);"
        " print(op.forward(numpy.ones(op.shape))[0])"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(op), capture_output=True, check=True
    )
    assert float(process.stdout) == pytest.approx(ENTRIES[0].sum())
