"""What kernels need and Numba lacks, in LLVM instructions that every processor can run.

Kernels index pointers, not arrays: an array index is tested for a negative value, which keeps a
loop from being vectorised.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Pointer: TypeAlias = Any
Word: TypeAlias = Any
"""A machine integer. Numba widens all arithmetic to 64 bits, and makes a float of a signed and an
unsigned operand; `like` brings a result back to the width at which it should be vectorised."""

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_I32, _I64, _I128 = ir.IntType(32), ir.IntType(64), ir.IntType(128)
WINDOW = 16
"""The items that `compare_window` reads. An array that it reads must have this many to spare."""
LANES = 32
"""The items that `add_lanes` and `add_lane_products` read."""


@_intrinsic
def at(typing: Any, items: Any, index: Any) -> Any:
    """A pointer to ``items[index]``, for an array or a pointer. It keeps no array alive."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = args[0]
        if isinstance(items, types.Array):
            first = context.make_array(items)(context, builder, first).data
        return builder.gep(first, [context.cast(builder, args[1], index, types.intp)])

    return types.CPointer(items.dtype)(items, index), build


@_intrinsic
def pointer_to(typing: Any, address: Any, scalar_type: Any) -> Any:
    """An address, or a pointer, as a pointer to items of a type such as `numpy.uint16`."""
    pointer = types.CPointer(scalar_type.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convert = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
        return convert(args[0], context.get_value_type(pointer))

    return pointer(address, scalar_type), build


@_intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address, which returns nothing, on a tuple of arguments."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.none(address, arguments), build


@_intrinsic
def like(typing: Any, items: Any, value: Any) -> Any:
    """`value` in the type of a pointer's or an array's items."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[1], value, items.dtype)

    return items.dtype(items, value), build


def _chooser(comparison: str) -> Callable[..., Any]:
    def choose(typing: Any, first: Any, second: Any) -> Any:
        kind = types.unliteral(first)

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
            return builder.select(compare(comparison, *args), *args)

        return kind(kind, kind), build

    return _intrinsic(choose)


smaller, larger = _chooser("<"), _chooser(">")
"""`min` and `max` in the first integer's type. Numba's own are compiled anew for each type."""


@_intrinsic
def add_product(typing: Any, total: Any, factors: Any) -> Any:
    """Add the product of a tuple of non-negative int64 to the 128-bit integer at a pointer."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = [builder.zext(factor, _I128) for factor in cgutils.unpack_tuple(builder, args[1])]
        pointer = builder.bitcast(args[0], _I128.as_pointer())
        product = functools.reduce(builder.mul, wide)
        builder.store(builder.add(builder.load(pointer, align=8), product), pointer, align=8)

    return types.none(total, factors), build


@_intrinsic
def to_key(typing: Any, bits: Any, flip: Any, plain: Any) -> Any:
    """A value's key, at the width of its bits: ``bits ^ flip`` up to `plain`, else ``-bits``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        own, flipped_by, limit = args
        is_plain = builder.icmp_unsigned("<=", own, limit)
        return builder.select(is_plain, builder.xor(own, flipped_by), builder.neg(own))

    return bits(bits, bits, bits), build


@_intrinsic
def shift_right(typing: Any, value: Any, bits: Any) -> Any:
    """An unsigned ``value >> bits`` at the value's own width, which `bits` must be below."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.lshr(args[0], context.cast(builder, args[1], bits, value))

    return value(value, bits), build


@_intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    """The set bits of a 64-bit word."""
    return types.int64(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@_intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a 64-bit word."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(word), build


@_intrinsic
def bit_length(typing: Any, word: Any) -> Any:
    """`int.bit_length` of a 64-bit word, taken as unsigned."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_I64(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(word), build


def _compare_lanes(
    context: Any, builder: Any, kinds: Any, args: Any, count: int = WINDOW
) -> list[Any]:
    """Which of the items at a pointer are below a value, and which equal it."""
    (items, value), (pointer, scalar) = kinds, args
    window = _load_lanes(builder, pointer, items, items.dtype.bitwidth, count)
    scalar = context.cast(builder, scalar, value, items.dtype)
    first = builder.insert_element(window.type(ir.Undefined), scalar, _I32(0))
    repeated = builder.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))
    compare = builder.icmp_signed if items.dtype.signed else builder.icmp_unsigned
    return [compare(test, window, repeated) for test in ("<", "==")]


@_intrinsic
def compare_window(typing: Any, items: Any, value: Any) -> Any:
    """Which of `WINDOW` items are below a value, and which equal it, as two bit masks."""
    masks = types.UniTuple(types.int64, 2)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _compare_lanes(context, builder, signature.args, args)
        words = [builder.zext(builder.bitcast(mask, ir.IntType(WINDOW)), _I64) for mask in lanes]
        return context.make_tuple(builder, masks, words)

    return masks(items, value), build


@_intrinsic
def count_below(typing: Any, items: Any, value: Any) -> Any:
    """How many of `WINDOW` items are below a value."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if items.dtype.bitwidth != 32 or not _has_avx2(context):
            mask = _compare_lanes(context, builder, signature.args, args)[0]
            return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(WINDOW)), _I64))
        # LLVM would put the mask's bits in order, which takes as long as all the rest.
        words = ir.VectorType(_I32, WINDOW // 2)
        halves = []
        for first in (0, words.count):
            own = builder.gep(args[0], [_I64(first)]), args[1]
            mask = _compare_lanes(context, builder, signature.args, own, words.count)[0]
            halves.append(builder.sext(mask, words))
        packed = _avx2(builder, "packssdw", ir.VectorType(ir.IntType(16), WINDOW), *halves)
        as_bytes = builder.bitcast(packed, ir.VectorType(ir.IntType(8), 2 * WINDOW))
        twice = builder.ctpop(builder.zext(_avx2(builder, "pmovmskb", _I32, as_bytes), _I64))
        return builder.lshr(twice, _I64(1))

    return types.int64(items, value), build


def _has_avx2(context: Any) -> bool:
    return "+avx2" in context.codegen().magic_tuple()[2].split(",")


def _avx2(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result_type, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx2.{name}")
    return builder.call(function, operands)


def _permuted(context: Any, builder: Any, words: Any, order: Any) -> Any:
    """``words[order]``, for vectors of eight int32."""
    if _has_avx2(context):  # LLVM does not find this itself.
        return _avx2(builder, "permd", words.type, words, order)
    moved = words.type(ir.Undefined)
    for i in map(_I32, range(8)):
        word = builder.extract_element(words, builder.extract_element(order, i))
        moved = builder.insert_element(moved, word, i)
    return moved


@_intrinsic
def copy_chosen(typing: Any, out: Any, items: Any, cells: Any, cell: Any) -> Any:
    """Of 32 bytes of items, copy those that have this uint32 cell, and count them.

    It writes all 32 bytes, in an order from a table.
    """
    n_lanes = 256 // items.dtype.bitwidth

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        own, words = _load_lanes(builder, args[2], cells, 32, n_lanes), ir.VectorType(_I32, 8)
        is_chosen = builder.icmp_unsigned("==", own, own.type([cell.literal_value] * n_lanes))
        mask = builder.zext(builder.bitcast(is_chosen, ir.IntType(n_lanes)), _I64)
        orders = [
            words(sorted(range(8), key=lambda word: ~chosen >> (word * n_lanes // 8) & 1))
            for chosen in range(2**n_lanes)
        ]
        table = ir.ArrayType(words, len(orders))(orders)
        table = context.insert_unique_const(builder.module, f".orders{n_lanes}", table)
        order = builder.load(builder.gep(table, [_I64(0), mask]), align=1)
        given = builder.load(builder.bitcast(args[1], words.as_pointer()), align=1)
        moved = _permuted(context, builder, given, order)
        builder.store(moved, builder.bitcast(args[0], words.as_pointer()), align=1)
        return builder.ctpop(mask)

    if not isinstance(cell, types.IntegerLiteral):
        return None
    return types.int64(out, items, cells, cell), build


@_intrinsic
def item_bits(typing: Any, items: Any) -> Any:
    """The width of a pointer's or an array's items, as a constant."""
    return types.int64(items), lambda *_: _I64(items.dtype.bitwidth)


@_intrinsic
def tally_window(typing: Any, tallies: Any, items: Any, value: Any) -> Any:
    """`compare_window`, added lane by lane to `WINDOW` tallies for below and as many for equal.

    Tallies on the stack stay in vector registers.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(tallies.dtype), WINDOW)
        for i, mask in enumerate(_compare_lanes(context, builder, signature.args[1:], args[1:])):
            own = builder.gep(args[0], [_I64(i * WINDOW)])
            _add_vector(builder, own, tallies, builder.zext(mask, vector))

    return types.none(tallies, items, value), build


def _load_lanes(builder: Any, pointer: Any, items: Any, width: int, count: int = LANES) -> Any:
    """A vector of the integers at a pointer, widened to `width` bits."""
    stored = ir.VectorType(ir.IntType(items.dtype.bitwidth), count)
    vector = builder.load(builder.bitcast(pointer, stored.as_pointer()), align=1)
    if width == items.dtype.bitwidth:
        return vector
    widen = builder.sext if items.dtype.signed else builder.zext
    return widen(vector, ir.VectorType(ir.IntType(width), count))


def _add_vector(builder: Any, pointer: Any, items: Any, vector: Any) -> None:
    old = _load_lanes(builder, pointer, items, items.dtype.bitwidth, vector.type.count)
    builder.store(
        builder.add(old, vector), builder.bitcast(pointer, old.type.as_pointer()), align=1
    )


@_intrinsic
def add_lanes(typing: Any, sums: Any, items: Any) -> Any:
    """``sums[i] += items[i]`` for each of `LANES`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _load_lanes(builder, args[1], items, sums.dtype.bitwidth)
        _add_vector(builder, args[0], sums, vector)

    return types.none(sums, items), build


@_intrinsic
def add_lane_products(typing: Any, sums: Any, left: Any, right: Any) -> Any:
    """``sums[i // 2] += left[i] * right[i]`` for each of `LANES`, with int32 sums.

    For items within int16, x86 does that in one instruction, which the compiler does not find in a
    plain loop.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = _load_lanes(builder, args[1], left, 32), _load_lanes(builder, args[2], right, 32)
        products, half = builder.mul(*factors), ir.VectorType(_I32, LANES // 2)
        picks = (half(list(range(first, LANES, 2))) for first in range(2))
        even, odd = (builder.shuffle_vector(products, products, pick) for pick in picks)
        _add_vector(builder, args[0], sums, builder.add(even, odd))

    return types.none(sums, left, right), build


def _prefetcher(is_write: bool) -> Callable[..., Any]:
    def fetch(typing: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            convert = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
            options = [_I32(int(is_write)), _I32(3), _I32(1)]  # Into every cache level; data.
            builder.call(function, [convert(args[0], cgutils.voidptr_t), *options])

        return types.none(address), build

    return _intrinsic(fetch)


prefetch_to_read, prefetch_to_write = _prefetcher(False), _prefetcher(True)
"""Ask for the cache line at an address or a pointer, which need not be valid."""


@_intrinsic
def on_stack(typing: Any, scalar_type: Any, count: Any) -> Any:
    """A pointer to a constant number of items that last until the calling function returns.

    Their type is given as such, or by a pointer to it.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = context.get_value_type(scalar_type.dtype)
        room = cgutils.alloca_once(builder, item, count.literal_value)
        room.align = 64
        return room

    return types.CPointer(scalar_type.dtype)(scalar_type, count), build
