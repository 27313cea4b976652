"""Vectors of eight floats for kernels, and the min-plus product built on them.

LLVM will not vectorise a minimum without fast-math, and its loops suit rows far longer than ours,
so the vector instructions are spelled out. They follow IEEE 754 and work on any processor.
Nothing here checks an index: rows are padded to a multiple of LANES.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from bethe_opt.base.kernels import inner_kernel, kernel

LANES = 8
Reals = NDArray[np.floating[Any]]
"""float32 or float64."""

tight_kernel = kernel(_nrt=False)
"""For kernels that allocate nothing, and so need not count references."""


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _instruction(typer: Callable[..., Any], *kinds: Any, name: Any = None) -> Callable[..., Any]:
    """Turn a function that emits LLVM into one that kernels call. `typer` gives its result type."""

    def define(emit: Callable[..., Any]) -> Any:
        type_callable(name or emit)(lambda _: typer)
        lower_builtin(name or emit, *kinds)(emit)
        return emit

    return define


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    vector = context.get_value_type(_Vector(signature.args[0].dtype))
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)(order))


def _broadcast(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    return _shuffled(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), [0] * LANES)


def _lesser(builder: Any, new: Any, old: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", new, old), new, old)


def _same(x: Any, y: Any) -> Any:
    return x if isinstance(x, _Vector) and x == y else None


@_instruction(lambda array, k: _Vector(array.dtype), types.Array, types.Integer)
def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """load(array, k) is array[k:k + LANES]."""
    return builder.load(_address(context, builder, signature, values), align=4)


@_instruction(lambda array, k: _Vector(types.float64), types.Array, types.Integer)
def load_double(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The same, converted exactly to float64."""
    vector = load(context, builder, signature, values)
    double = context.get_value_type(signature.return_type)
    return vector if vector.type == double else builder.fpext(vector, double)


@_instruction(lambda array, k, x: types.none, types.Array, types.Integer, _Vector)
def store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """store(array, k, x) sets array[k:k + LANES], rounding float64 if the array is float32."""
    address, vector = _address(context, builder, signature, values), values[2]
    wanted = context.get_value_type(_Vector(signature.args[0].dtype))
    builder.store(vector if vector.type == wanted else builder.fptrunc(vector, wanted), address, 4)
    return context.get_dummy_value()


@_instruction(lambda array, k: _Vector(array.dtype), types.Array, types.Integer)
def spread(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """spread(array, k) has array[k] in every lane."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return _broadcast(builder, builder.load(builder.gep(array.data, [values[1]])))


@_instruction(lambda array, x: _Vector(array.dtype), types.Array, types.Float)
def like(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """like(array, x) has x in every lane, in the array's precision."""
    array, given = signature.args
    return _broadcast(builder, context.cast(builder, values[1], given, array.dtype))


@_instruction(_same, _Vector, _Vector)
def lesser(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """lesser(new, old) is the minimum in each lane, and `old` where `new` is NaN."""
    return _lesser(builder, *values)


@_instruction(lambda x: x.dtype, _Vector)
def least(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """least(x) is the least lane; none may be NaN."""
    x = values[0]
    for step in (4, 2, 1):
        x = _lesser(builder, _shuffled(builder, x, [k ^ step for k in range(LANES)]), x)
    return builder.extract_element(x, ir.IntType(32)(0))


@_instruction(lambda x: x.dtype, _Vector)
def total(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """total(x) is the sum of the lanes."""
    x = values[0]
    for step in (4, 2, 1):
        x = builder.fadd(_shuffled(builder, x, [k ^ step for k in range(LANES)]), x)
    return builder.extract_element(x, ir.IntType(32)(0))


@_instruction(lambda x, y: types.boolean, _Vector, _Vector)
def any_within(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """any_within(x, y) is whether x <= y in some lane."""
    mask = builder.bitcast(builder.fcmp_ordered("<=", *values), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


@_instruction(lambda x: x, _Vector)
def root(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """root(x) is the square root in each lane."""
    vector, name = values[0].type, f"llvm.sqrt.v{LANES}f{signature.args[0].dtype.bitwidth}"
    kind = ir.FunctionType(vector, [vector])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@_instruction(lambda x: x, _Vector)
def size_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """size_of(x) is |x| in each lane."""
    x, minus = values[0], builder.fneg(values[0])
    return builder.select(builder.fcmp_ordered(">", x, minus), x, minus)


_ARITHMETIC = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}
for _name, _code in _ARITHMETIC.items():
    _instruction(_same, _Vector, _Vector, name=_name)(
        lambda context, builder, signature, values, code=_code: getattr(builder, code)(*values)
    )


@inner_kernel
def padded(length: int) -> int:
    return (length + LANES - 1) & -LANES


@inner_kernel
def min_plus(
    out: Reals,
    left: Reals,
    left_at: int,
    row_step: int,
    inner_step: int,
    right: Reals,
    right_at: int,
    rows: int,
    inner: int,
    width: int,
) -> None:
    """out[a, :] = min over b of left[a, b] + right[b, :]. The steps let `left` be transposed.

    Rows go four at a time, so `out` needs room for three more.
    """
    for a in range(0, rows, 4):
        first = left_at + a * row_step
        second = left_at + min(a + 1, rows - 1) * row_step
        third = left_at + min(a + 2, rows - 1) * row_step
        fourth = left_at + min(a + 3, rows - 1) * row_step
        for c in range(0, width, LANES):
            w = x = y = z = like(out, math.inf)
            for b in range(inner):
                row, k = load(right, right_at + b * width + c), b * inner_step
                w = lesser(spread(left, first + k) + row, w)
                x = lesser(spread(left, second + k) + row, x)
                y = lesser(spread(left, third + k) + row, y)
                z = lesser(spread(left, fourth + k) + row, z)
            k = a * width + c
            store(out, k, w)
            store(out, k + width, x)
            store(out, k + 2 * width, y)
            store(out, k + 3 * width, z)


@inner_kernel
def transpose(out: Reals, table: Reals, at: int, rows: int, columns: int) -> None:
    """Write a padded table's transpose, padded too."""
    width, height = padded(columns), padded(rows)
    for a in range(rows):
        for b in range(columns):
            out[np.uint64(b * height + a)] = table[np.uint64(at + a * width + b)]
