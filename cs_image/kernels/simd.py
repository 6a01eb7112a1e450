"""An explicit SIMD vector of 16 floats for Numba, with its intrinsics.

LLVM maps the vector to the registers of the host processor. Vectors support ``+ - * /`` with each
other and with scalars.

An intrinsic is a typing function. It receives the Numba types of its arguments, and returns the
signature and a `codegen` function that emits LLVM instructions. The transposing intrinsics
(`transpose_block`, `gather_runs` and `add_runs`) take flat arrays.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from cs_image._util.arrays import Array
from cs_image._util.processor import HAS_AVX512

LANES = 16
RUN_LENGTH = LANES // 2
"""The number of consecutive pixels that `gather_runs` and `add_runs` move for each lane."""
TAG_MASK = 4095
"""The low mantissa bits that `embed_tag` overwrites."""

# Numba's extension interface has no static types. These aliases document the role of a value.
Vector = Any
"""A SIMD vector inside a kernel."""
NumbaType = Any
Context = Any
Signature = Any
Value = Any
"""An LLVM value, instruction or constant."""
Codegen = Callable[[Context, ir.IRBuilder, Signature, Sequence[Value]], Value | None]
Definition = tuple[Signature, Codegen]
BinaryEmitter = Callable[[ir.IRBuilder, Value, Value], Value]

_INT32 = ir.IntType(32)
_ALIGNMENT = 4  # In bytes. Vectors are loaded from any element of an array.


def define_intrinsic(definition: Callable[..., Definition]) -> Callable[..., Vector]:
    """Apply Numba's `intrinsic`, and erase the signature: a call omits the first argument."""
    return extending.intrinsic(definition)


class VectorType(types.Type):
    """The Numba type of a vector of `LANES` elements of `dtype`."""

    def __init__(self, dtype: NumbaType) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Context, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, LANES))


# Instruction builders


def _emit_shuffle(builder: ir.IRBuilder, a: Value, b: Value, lanes: Sequence[int]) -> Value:
    """Select `lanes` from the concatenation of `a` and `b`."""
    return builder.shuffle_vector(a, b, _build_index_vector(lanes))


def _build_index_vector(indices: Sequence[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(_INT32, len(indices)), list(indices))


def _emit_broadcast(builder: ir.IRBuilder, scalar: Value) -> Value:
    undefined = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first_lane = builder.insert_element(undefined, scalar, _INT32(0))
    return _emit_shuffle(builder, first_lane, undefined, [0] * LANES)


def _emit_llvm_call(
    builder: ir.IRBuilder,
    name_template: str,
    vector_type: ir.VectorType,
    result_type: ir.Type,
    arguments: Sequence[Value],
) -> Value:
    """Call an LLVM intrinsic. The ``{}`` in `name_template` stands for `vector_type`."""
    name = name_template.format(f"v{vector_type.count}{vector_type.element.intrinsic_name}")
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def _emit_address(
    context: Context,
    builder: ir.IRBuilder,
    argument_types: Sequence[NumbaType],
    arguments: Sequence[Value],
    lane_count: Value,
) -> Value:
    """Return the address of ``array[index]``, where `arguments` starts with those two.

    With NUMBA_BOUNDSCHECK set, check that `lane_count` elements from there are in bounds.
    """
    array_type, index_type = argument_types[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    if isinstance(index_type, types.Integer):
        typed_indices = [(arguments[1], index_type)]
    else:
        values = cgutils.unpack_tuple(builder, arguments[1])
        typed_indices = list(zip(values, index_type, strict=True))
    index = [context.cast(builder, value, source, types.intp) for value, source in typed_indices]
    if context.enable_boundscheck:
        last_offset = builder.sub(lane_count, lane_count.type(1))
        last_index = [*index[:-1], builder.add(index[-1], last_offset)]
        for bound in (index, last_index):
            cgutils.get_item_pointer(context, builder, array_type, array, bound, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _bind_flat_addressing(
    context: Context, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[Value]
) -> Callable[[int, Value, int], Value]:
    """Return `_emit_address` for the flat arrays among `arguments`, selected by position."""

    def emit_address(position: int, index: Value, lane_count: int) -> Value:
        return _emit_address(
            context,
            builder,
            (signature.args[position], types.intp),
            (arguments[position], index),
            cgutils.intp_t(lane_count),
        )

    return emit_address


def _emit_load(builder: ir.IRBuilder, address: Value, lane_count: int = LANES) -> Value:
    vector_type = ir.VectorType(address.type.pointee, lane_count)
    return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=_ALIGNMENT)


def _emit_store(builder: ir.IRBuilder, address: Value, vector: Value) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=_ALIGNMENT)


# Lane-wise arithmetic


def _register_binary(function: Callable[..., Vector], emit: BinaryEmitter) -> None:
    """Overload a binary `function` for vectors. A scalar operand is broadcast."""

    def infer_result_type(a: NumbaType, b: NumbaType) -> VectorType | None:
        return next((operand for operand in (a, b) if isinstance(operand, VectorType)), None)

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> Value:
        operands = []
        for operand_type, operand in zip(signature.args, args, strict=True):
            if isinstance(operand_type, VectorType):
                operands.append(operand)
            else:
                scalar = context.cast(builder, operand, operand_type, signature.return_type.dtype)
                operands.append(_emit_broadcast(builder, scalar))
        return emit(builder, *operands)

    type_callable(function)(lambda typing_context: infer_result_type)
    lower_builtin(function, VectorType, VectorType)(codegen)
    lower_builtin(function, VectorType, types.Number)(codegen)
    lower_builtin(function, types.Number, VectorType)(codegen)


def _create_arithmetic_emitter(instruction: str) -> BinaryEmitter:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _create_select_emitter(comparison: str) -> BinaryEmitter:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def minimum(a: Vector, b: Vector) -> Vector:
    """Return the lane-wise minimum, or `b` where either operand is NaN."""
    raise NotImplementedError("minimum is only available inside a kernel")


def maximum(a: Vector, b: Vector) -> Vector:
    """Return the lane-wise maximum, or `b` where either operand is NaN."""
    raise NotImplementedError("maximum is only available inside a kernel")


_ARITHMETIC_INSTRUCTIONS = {
    operator.add: "fadd",
    operator.iadd: "fadd",
    operator.sub: "fsub",
    operator.isub: "fsub",
    operator.mul: "fmul",
    operator.imul: "fmul",
    operator.truediv: "fdiv",
    operator.itruediv: "fdiv",
}
for _function, _instruction in _ARITHMETIC_INSTRUCTIONS.items():
    _register_binary(_function, _create_arithmetic_emitter(_instruction))
_register_binary(minimum, _create_select_emitter("<"))
_register_binary(maximum, _create_select_emitter(">"))


@type_callable(operator.neg)
def _type_negation(typing_context: Context) -> Callable[[NumbaType], VectorType | None]:
    return lambda operand: operand if isinstance(operand, VectorType) else None


@lower_builtin(operator.neg, VectorType)
def _lower_negation(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
) -> Value:
    return builder.fneg(args[0])


def _create_unary_intrinsic(name_template: str) -> Callable[[Vector], Vector]:
    @define_intrinsic
    def apply_unary(typing_context: Context, vector: NumbaType) -> Definition:
        def codegen(
            context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
        ) -> Value:
            return _emit_llvm_call(builder, name_template, args[0].type, args[0].type, args)

        return vector(vector), codegen

    return apply_unary


sqrt = _create_unary_intrinsic("llvm.sqrt.{}")
absolute = _create_unary_intrinsic("llvm.fabs.{}")


@define_intrinsic
def zero_vector(typing_context: Context, array: NumbaType) -> Definition:
    """Return a vector of zeros with the dtype of `array`."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> Value:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return VectorType(array.dtype)(array), codegen


@define_intrinsic
def embed_tag(typing_context: Context, vector: NumbaType, tag: NumbaType) -> Definition:
    """Store `tag` in the low 12 bits of each float32, so that sorting moves it with the value."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> Value:
        values, tag_value = args
        bits = builder.bitcast(values, ir.VectorType(_INT32, LANES))
        bits = builder.and_(bits, _emit_broadcast(builder, _INT32(~TAG_MASK)))
        bits = builder.or_(bits, _emit_broadcast(builder, tag_value))
        return builder.bitcast(bits, values.type)

    return vector(vector, types.int32), codegen


# Memory access


@extending.register_jitable
def allocate_aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """Return a flat scratch array that is aligned to a vector.

    In an array that Numba allocates, every vector may straddle two cache lines.
    """
    buffer = np.zeros(size + LANES, dtype)
    start = -np.intp(buffer.ctypes.data) // buffer.itemsize % LANES
    return buffer[start : start + size]


@define_intrinsic
def load(typing_context: Context, array: NumbaType, index: NumbaType) -> Definition:
    """Load 16 elements from ``array[index]`` on, along the last axis, which must be contiguous."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> Value:
        address = _emit_address(context, builder, signature.args, args, cgutils.intp_t(LANES))
        return _emit_load(builder, address)

    return VectorType(array.dtype)(array, index), codegen


@define_intrinsic
def store(
    typing_context: Context, array: NumbaType, index: NumbaType, vector: NumbaType
) -> Definition:
    """Store `vector` from ``array[index]`` on, along the last axis, which must be contiguous."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> None:
        address = _emit_address(context, builder, signature.args, args, cgutils.intp_t(LANES))
        _emit_store(builder, address, args[2])

    return types.none(array, index, VectorType(array.dtype)), codegen


def _emit_masked_access(
    context: Context,
    builder: ir.IRBuilder,
    signature: Signature,
    args: Sequence[Value],
    emit_full: Callable[[Value], None],
    emit_masked: Callable[[Value, Value], None],
) -> None:
    """Emit a branch on the element count, which is the last of `args`: full vector or masked."""
    count = args[-1]
    lane_count = cgutils.intp_t(LANES)
    is_full = builder.icmp_signed(">=", count, lane_count)
    accessed_count = builder.select(is_full, lane_count, count)
    address = _emit_address(context, builder, signature.args, args, accessed_count)
    with builder.if_else(is_full, likely=True) as (full_branch, masked_branch):
        with full_branch:
            emit_full(address)
        with masked_branch:
            limit = _emit_broadcast(builder, builder.trunc(count, _INT32))
            pointer_type = ir.VectorType(address.type.pointee, LANES).as_pointer()
            pointer = builder.bitcast(address, pointer_type)
            mask = builder.icmp_signed("<", _build_index_vector(range(LANES)), limit)
            emit_masked(pointer, mask)


@define_intrinsic
def load_masked(
    typing_context: Context, array: NumbaType, index: NumbaType, count: NumbaType
) -> Definition:
    """Load at most `count` elements, as at the end of a row. The remaining lanes are zero."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> Value:
        vector_type = context.get_value_type(signature.return_type)
        result = cgutils.alloca_once(builder, vector_type)

        def emit_full(address: Value) -> None:
            builder.store(_emit_load(builder, address), result)

        def emit_masked(pointer: Value, mask: Value) -> None:
            arguments = [pointer, _INT32(_ALIGNMENT), mask, ir.Constant(vector_type, None)]
            name = "llvm.masked.load.{}.p0"
            builder.store(
                _emit_llvm_call(builder, name, vector_type, vector_type, arguments), result
            )

        _emit_masked_access(context, builder, signature, args, emit_full, emit_masked)
        return builder.load(result)

    return VectorType(array.dtype)(array, index, types.intp), codegen


@define_intrinsic
def store_masked(
    typing_context: Context, array: NumbaType, index: NumbaType, vector: NumbaType, count: NumbaType
) -> Definition:
    """Store at most the first `count` lanes of `vector`, as at the end of a row."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> None:
        values = args[2]

        def emit_full(address: Value) -> None:
            _emit_store(builder, address, values)

        def emit_masked(pointer: Value, mask: Value) -> None:
            arguments = [values, pointer, _INT32(_ALIGNMENT), mask]
            name = "llvm.masked.store.{}.p0"
            _emit_llvm_call(builder, name, values.type, ir.VoidType(), arguments)

        _emit_masked_access(context, builder, signature, args, emit_full, emit_masked)

    return types.none(array, index, VectorType(array.dtype), types.intp), codegen


# Permutations


def _create_shuffle_intrinsic(
    first_lanes: Sequence[int], second_lanes: Sequence[int]
) -> Callable[[Vector, Vector], tuple[Vector, Vector]]:
    """Return an intrinsic that distributes the 32 lanes of two vectors over two new vectors."""

    @define_intrinsic
    def shuffle_pair(typing_context: Context, a: NumbaType, b: NumbaType) -> Definition:
        def codegen(
            context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
        ) -> Value:
            first = _emit_shuffle(builder, args[0], args[1], first_lanes)
            second = _emit_shuffle(builder, args[0], args[1], second_lanes)
            return context.make_tuple(builder, signature.return_type, [first, second])

        return types.UniTuple(a, 2)(a, b), codegen

    return shuffle_pair


# a[0], b[0], a[1], b[1], ...
_INTERLEAVED_LANES = [lane + operand * LANES for lane in range(LANES) for operand in (0, 1)]
interleave = _create_shuffle_intrinsic(_INTERLEAVED_LANES[:LANES], _INTERLEAVED_LANES[LANES:])
deinterleave = _create_shuffle_intrinsic(range(0, 2 * LANES, 2), range(1, 2 * LANES, 2))


@define_intrinsic
def rotate_lanes(typing_context: Context, vector: NumbaType, shift: NumbaType) -> Definition:
    """Return the vector whose lane j is lane ``(j + shift) % 16`` of `vector`."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> Value:
        values, shift_value = args
        lane_mask = _INT32(LANES - 1)
        if not HAS_AVX512:
            # Only AVX-512 permutes 16 lanes at once. Store two copies and load at an offset.
            buffer = cgutils.alloca_once(builder, values.type.element, 2 * LANES)
            _emit_store(
                builder, buffer, _emit_shuffle(builder, values, values, [*range(LANES)] * 2)
            )
            offset = builder.and_(shift_value, lane_mask)
            return _emit_load(builder, builder.gep(buffer, [offset]))
        sources = builder.add(
            _build_index_vector(range(LANES)), _emit_broadcast(builder, shift_value)
        )
        sources = builder.and_(sources, _emit_broadcast(builder, lane_mask))
        result = values
        for lane in map(_INT32, range(LANES)):  # LLVM fuses this loop into one permutation.
            element = builder.extract_element(values, builder.extract_element(sources, lane))
            result = builder.insert_element(result, element, lane)
        return result

    return vector(vector, types.int32), codegen


def _emit_transpose(builder: ir.IRBuilder, rows: list[Value]) -> list[Value]:
    """Transpose each n × n block of a matrix of n vectors, where n is 8 or 16.

    Each stage swaps one bit of the row index with the same bit of the lane index. Unlike a perfect
    shuffle, that needs few instructions on registers of any width.
    """
    bits = (8, 4, 2, 1) if len(rows) == LANES else (4, 2, 1)
    for bit in bits:
        low_lanes = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
        high_lanes = [lane + bit for lane in low_lanes]
        rows = [
            _emit_shuffle(
                builder, rows[i & ~bit], rows[i | bit], high_lanes if i & bit else low_lanes
            )
            for i in range(len(rows))
        ]
    return rows


@define_intrinsic
def transpose_block(
    typing_context: Context,
    source: NumbaType,
    starts: NumbaType,
    target: NumbaType,
    offset: NumbaType,
    pitch: NumbaType,
) -> Definition:
    """Set ``target[offset + j * pitch + k] = source[starts[k] + j]`` for j, k < 16."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> None:
        source_position, starts_position, target_position = range(3)
        offset_value, pitch_value = args[3:]
        emit_address = _bind_flat_addressing(context, builder, signature, args)
        row_starts = [
            builder.load(emit_address(starts_position, cgutils.intp_t(k), 1)) for k in range(LANES)
        ]
        rows = [
            _emit_load(builder, emit_address(source_position, start, LANES)) for start in row_starts
        ]
        for j, row in enumerate(_emit_transpose(builder, rows)):
            index = builder.add(offset_value, builder.mul(pitch_value, cgutils.intp_t(j)))
            _emit_store(builder, emit_address(target_position, index, LANES), row)

    return types.none(source, starts, target, types.intp, types.intp), codegen


def _emit_run_addresses(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """Return the addresses of the 16 runs and the 8 vectors of `gather_runs` and `add_runs`."""
    image_position, starts_position, vectors_position = 0, 1, 3
    shift, offset = args[2], args[4]
    emit_address = _bind_flat_addressing(context, builder, signature, args)
    starts = [
        builder.load(emit_address(starts_position, cgutils.intp_t(lane), 1))
        for lane in range(LANES)
    ]
    run_addresses = [
        emit_address(image_position, builder.add(start, shift), RUN_LENGTH) for start in starts
    ]
    vector_addresses = [
        emit_address(vectors_position, builder.add(offset, cgutils.intp_t(k * LANES)), LANES)
        for k in range(RUN_LENGTH)
    ]
    return run_addresses, vector_addresses


@define_intrinsic
def gather_runs(
    typing_context: Context,
    image: NumbaType,
    starts: NumbaType,
    shift: NumbaType,
    out: NumbaType,
    offset: NumbaType,
) -> Definition:
    """Set ``out[offset + 16 k + lane] = image[starts[lane] + shift + k]`` for k < 8."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> None:
        run_addresses, vector_addresses = _emit_run_addresses(context, builder, signature, args)
        runs = [_emit_load(builder, address, RUN_LENGTH) for address in run_addresses]
        rows = [
            _emit_shuffle(builder, runs[i], runs[i + RUN_LENGTH], range(LANES))
            for i in range(RUN_LENGTH)
        ]
        for address, vector in zip(vector_addresses, _emit_transpose(builder, rows), strict=True):
            _emit_store(builder, address, vector)

    return types.none(image, starts, types.intp, out, types.intp), codegen


@define_intrinsic
def add_runs(
    typing_context: Context,
    image: NumbaType,
    starts: NumbaType,
    shift: NumbaType,
    source: NumbaType,
    offset: NumbaType,
    count: NumbaType,
) -> Definition:
    """Accumulate `source` into `image`: the adjoint of `gather_runs`, for k < min(8, `count`)."""

    def codegen(
        context: Context, builder: ir.IRBuilder, signature: Signature, args: Sequence[Value]
    ) -> None:
        count_value = args[5]
        run_addresses, vector_addresses = _emit_run_addresses(context, builder, signature, args)
        rows = [_emit_load(builder, address) for address in vector_addresses]
        row_mask = [
            builder.icmp_signed(">", count_value, count_value.type(k)) for k in range(RUN_LENGTH)
        ]
        rows = [
            builder.select(is_active, row, row.type(None))
            for is_active, row in zip(row_mask, rows, strict=True)
        ]
        rows = _emit_transpose(builder, rows)
        for lane, address in enumerate(run_addresses):
            run_pair = rows[lane % RUN_LENGTH]
            start = lane // RUN_LENGTH * RUN_LENGTH
            addend = _emit_shuffle(builder, run_pair, run_pair, range(start, start + RUN_LENGTH))
            total = builder.fadd(_emit_load(builder, address, RUN_LENGTH), addend)
            _emit_store(builder, address, total)

    return types.none(image, starts, types.intp, source, types.intp, types.intp), codegen
