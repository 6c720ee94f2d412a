"""Ask the processor for the next sample's rows while it works on this one's.

A large store does not fit the processor's cache, and shuffled samples would wait for memory at almost every row.
Without these hints, vector batches from such a store lose over a tenth of their speed: see docs/benchmarks.md.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wayfan.core.kernels import inline

ROWS_IN_A_LINE = 8  # of the widest column, in 64 bytes
_READ = 0
_KEEP_IN_EVERY_CACHE = 3
_DATA = 1


@inline
def ahead(items: Any, index: int) -> Any:
    """The next item, or the last."""
    return items[min(index + 1, len(items) - 1)]


@intrinsic
def expect(_typing: Any, column: Any, row: Any) -> Any:
    """For kernels: start loading `column[row]`. It is only a hint, so a row out of bounds does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = cgutils.pointer_add(
            builder, array.data, builder.mul(arguments[1], builder.extract_value(array.strides, 0)), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(hint, [address, *map(cgutils.int32_t, (_READ, _KEEP_IN_EVERY_CACHE, _DATA))])

    return types.void(column, types.intp), generate
