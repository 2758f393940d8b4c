"""Branches and calls, and the instructions at which threads meet."""

from tests.mock_device.ptx.operands import elements, identifier, literal, read, write

MEETINGS = {"bar", "barrier", "match", "redux", "shfl", "vote"}
"""A module with none of these opcodes needs no fibers."""

_REDUCTIONS = {
    "add": "total + value",
    "and": "total & value",
    "max": "total > value ? total : value",
    "min": "total < value ? total : value",
    "or": "total | value",
    "xor": "total ^ value",
}


def branch(instruction):
    return f"goto {identifier(instruction.operands[0])};"


def call(instruction):
    """Results and arguments are variables of the caller, so each is passed as its address."""
    (name,) = (operand for operand in instruction.operands if not operand.startswith("("))
    if name == "__assertfail":
        return 'fail("an assertion failed");'
    lists = (operand for operand in instruction.operands if operand.startswith("("))
    passed = (identifier(each) for operand in lists for each in elements(operand))
    return f"{identifier(name)}({', '.join(passed)});"


def barrier(instruction):
    if instruction.has("warp"):
        return f"exchange({read(instruction.operands[0], 'u32')}, 0);"
    if len(instruction.operands) == 1 and literal(instruction.operands[0]) == 0:
        return "meet_block(0);"
    if not instruction.has("red") or len(instruction.operands) != 3:
        raise NotImplementedError(instruction.text)
    target, _, condition = instruction.operands
    counts = {"popc": "meet_block({})", "or": "meet_block({}) != 0", "and": "meet_block(!{}) == 0"}
    return write(target, "u32", instruction.choose(counts).format(read(condition, "pred")))


def vote(instruction):
    target, condition, mask = instruction.operands
    outcomes = {
        "ballot": "lanes_with({mask}, {holds}, 1)",
        "any": "lanes_with({mask}, {holds}, 1) != 0",
        "all": "lanes_with({mask}, {holds}, 0) == 0",
        "uni": "lanes_with({mask}, {holds}, !{holds}) == 0",
    }
    value = instruction.choose(outcomes).format(
        mask=read(mask, "u32"), holds=read(condition, "pred")
    )
    return write(target, "u32", value)


def match(instruction):
    if not instruction.has("any"):
        raise NotImplementedError(instruction.text)
    target, source, mask = instruction.operands
    value = read(source, instruction.type)
    return write(target, "u32", f"lanes_with({read(mask, 'u32')}, {value}, {value})")


def shuffle(instruction):
    targets, *sources = instruction.operands
    value, lane, limits, mask = (read(source, "u32") for source in sources)
    target, _, in_range = targets.partition("|")
    mode = instruction.choose({"up": "UP", "down": "DOWN", "bfly": "BUTTERFLY", "idx": "INDEX"})
    return (
        f"{{ int from = source_lane({mode}, {lane}, {limits}); "
        f"{write(target, 'u32', f'shuffle({mask}, {value}, from)')} "
        f"{write(in_range or '_', 'pred', 'from >= 0')} }}"
    )


def reduce_warp(instruction):
    target, source, mask = instruction.operands
    kind = instruction.type.replace("b", "u")
    return (
        f"{{ const Exchange *met = exchange({read(mask, 'u32')}, {read(source, kind)}); "
        f"u32 rest = met->lanes; {kind} total = met->values[__builtin_ctz(rest)]; "
        f"while (rest &= rest - 1) {{ {kind} value = met->values[__builtin_ctz(rest)]; "
        f"total = {instruction.choose(_REDUCTIONS)}; }} {write(target, kind, 'total')} }}"
    )
