"""The instructions that move data: between registers, and to and from memory."""

from tests.mock_device.ptx.operands import (
    address,
    bits,
    c_type,
    elements,
    is_float,
    read,
    unsigned,
    write,
)

_UPDATES = {
    "add": "old + {0}",
    "and": "old & {0}",
    "cas": "old == {0} ? {1} : old",
    "dec": "old == 0 || old > {0} ? {0} : old - 1",
    "exch": "{0}",
    "inc": "old >= {0} ? 0 : old + 1",
    "max": "old > {0} ? old : {0}",
    "min": "old < {0} ? old : {0}",
    "or": "old | {0}",
    "xor": "old ^ {0}",
}


def move(instruction):
    """A copy, or the packing or unpacking of a vector."""
    targets, sources = map(elements, instruction.operands)
    whole = "pred" if instruction.type == "pred" else unsigned(instruction.type)
    if len(targets) == len(sources) == 1:
        return write(targets[0], whole, read(sources[0], whole))
    step = bits(whole) // max(len(targets), len(sources))
    if len(sources) > 1:
        parts = (f"(u64){read(part, f'u{step}')} << {i * step}" for i, part in enumerate(sources))
        return write(targets[0], whole, " | ".join(parts))
    parts = (write(part, f"u{step}", f"packed >> {i * step}") for i, part in enumerate(targets))
    return f"{{ u64 packed = {read(sources[0], whole)}; {' '.join(parts)} }}"


def convert_address(instruction):
    """An address in shared memory is an offset. Those of the other spaces are already generic."""
    target, source = instruction.operands
    value = read(source, "u64")
    if instruction.has("shared"):
        value = f"{value} - shared_base" if instruction.has("to") else f"(u32){value} + shared_base"
    return write(target, instruction.type, value)


def load(instruction):
    targets, kind = elements(instruction.operands[0]), _stored_type(instruction)
    place = _place(instruction, instruction.operands[1], kind, len(targets))
    copies = (write(target, kind, f"place[{i}]") for i, target in enumerate(targets))
    return f"{{ {place} {' '.join(copies)} }}"


def store(instruction):
    sources, kind = elements(instruction.operands[1]), _stored_type(instruction)
    place = _place(instruction, instruction.operands[0], kind, len(sources))
    copies = (f"place[{i}] = {read(source, kind)};" for i, source in enumerate(sources))
    return f"{{ {place} {' '.join(copies)} }}"


def atomic(instruction):
    """Threads take turns only at barriers and within warps, so any statement is atomic."""
    operands = (
        instruction.operands if instruction.opcode == "atom" else ["_", *instruction.operands]
    )
    (target, where, *sources), kind = operands, instruction.type
    updated = instruction.choose(_UPDATES).format(*(read(source, kind) for source in sources))
    place, result = _place(instruction, where, c_type(kind), 1), write(target, kind, "old")
    return f"{{ {place} {c_type(kind)} old = *place; *place = {updated}; {result} }}"


def _stored_type(instruction):
    kind = instruction.type
    return unsigned(kind) if is_float(kind) else c_type(kind)


def _place(instruction, operand, kind, count):
    """Declares ``place``, a pointer that the scheduler has checked."""
    where, n_bytes = address(operand), count * bits(kind) // 8
    if instruction.has("shared"):
        where = f"in_shared({where}, {n_bytes})"
    elif not instruction.has("param"):
        where = f"in_global({where}, {n_bytes})"
    return f"{kind} *place = ({kind} *)({where});"
