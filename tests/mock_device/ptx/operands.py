"""Operands as C expressions.

Every PTX name is a ``Reg`` of device.h, a union of all types. That of a variable holds its address.
"""

import re

from tests.mock_device.ptx.syntax import split

_FLOAT_BITS = re.compile(r"0[fFdD]([0-9a-fA-F]{8,16})")
_INTEGER = re.compile(r"(-?(?:0[xX][0-9a-fA-F]+|\d+))U?")


def identifier(name):
    return "_" + name.replace("%", "$").replace(".", "_")


def bits(ptx_type):
    return 32 if ptx_type == "pred" else int(re.search(r"\d+", ptx_type)[0])


def is_float(ptx_type):
    return ptx_type.startswith(("f", "bf"))


def is_signed(ptx_type):
    return ptx_type.startswith("s")


def unsigned(ptx_type):
    return f"u{bits(ptx_type)}"


def c_type(ptx_type):
    """bfloat16 is computed as float32."""
    if ptx_type == "bf16":
        return "f32"
    return ptx_type if ptx_type[0] in "sf" else unsigned(ptx_type)


def literal(operand):
    """The bits of a constant, or None."""
    if found := _FLOAT_BITS.fullmatch(operand):
        return int(found[1], 16)
    if found := _INTEGER.fullmatch(operand):
        return int(found[1], 0) % 2**64
    return 32 if operand == "WARP_SZ" else None


def read(operand, ptx_type, flush=False):
    """With `flush`, a float32 subnormal reads as zero."""
    if operand.startswith("!"):
        return f"!{read(operand[1:], ptx_type)}"
    if ptx_type == "bf16":
        return f"from_bf16({read(operand, 'u16')})"
    member, constant = c_type(ptx_type), literal(operand)
    if constant is None:
        value = f"{identifier(operand)}.{member}"
    elif ptx_type == "pred":
        value = str(int(constant != 0))
    elif is_float(ptx_type):
        value = f"(Reg){{{constant}ul}}.{member}"
    else:
        value = f"({member}){constant}ul"
    return f"flushed({value})" if flush and ptx_type == "f32" else value


def write(operand, ptx_type, value, flush=False):
    """An integer is extended to the whole register, which may be wider than its type."""
    if operand == "_":
        return f"(void)({value});"
    name = identifier(operand)
    if ptx_type == "bf16":
        return f"{name}.u64 = to_bf16({value});"
    if is_float(ptx_type):
        value = f"flushed({value})" if flush and ptx_type == "f32" else value
        return f"{name}.{ptx_type} = {value};"
    return f"{name}.u64 = ({c_type(ptx_type)})({value});"


def elements(operand):
    """The members of a vector such as ``{%r1, %r2}``, or the one scalar."""
    return split(operand.strip("{}()"))


def address(operand):
    """Of ``[base]`` or ``[base+offset]``."""
    base, plus, offset = operand.strip("[] ").partition("+")
    return f"{read(base.strip(), 'u64')}{plus}{offset}"
