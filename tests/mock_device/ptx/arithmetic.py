"""The instructions that compute a value from registers: integers, floats, tests, conversions."""

from tests.mock_device.ptx.operands import bits, c_type, is_float, is_signed, read, unsigned, write

# In these, {0}, {1} and so on are the source operands, and {n} is the width of the type.
_INTEGER = {
    "abs": "{0} < 0 ? -{0} : {0}",
    "add": "{0} + {1}",
    "and": "{0} & {1}",
    "bfe": "extract_bits({0}, {1}, {2}, {n}, {signed})",
    "bfi": "insert_bits({0}, {1}, {2}, {3})",
    "brev": "reverse_bits({0}, {n})",
    "clz": "{n} - bit_length({0})",
    # A GPU does not trap, as x86 does, on a division by zero or of the least integer by -1.
    "div": "{1} == 0 ? -1 : {signed} && {1} == -1 ? -{0} : {0} / {1}",
    "rem": "{1} == 0 ? -1 : {signed} && {1} == -1 ? 0 : {0} % {1}",
    "lop3": "apply_truth_table({0}, {1}, {2}, {3})",
    "max": "{0} > {1} ? {0} : {1}",
    "min": "{0} < {1} ? {0} : {1}",
    "neg": "-{0}",
    "not": "~{0}",
    "or": "{0} | {1}",
    "popc": "__builtin_popcountl({0})",
    "prmt": "permute_bytes({0}, {1}, {2})",
    "sub": "{0} - {1}",
    "xor": "{0} ^ {1}",
}
# {f} ends the name of a C function for float32. The approximate forms get the exact result.
_FLOAT = {
    "abs": "fabs{f}({0})",
    "add": "{0} + {1}",
    "copysign": "copysign{f}({1}, {0})",
    "cos": "cos{f}({0})",
    "div": "{0} / {1}",
    "ex2": "exp2{f}({0})",
    "fma": "fma{f}({0}, {1}, {2})",
    "lg2": "log2{f}({0})",
    "mad": "fma{f}({0}, {1}, {2})",
    "max": "float_max({0}, {1})",
    "min": "float_min({0}, {1})",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "rcp": "1 / {0}",
    "rsqrt": "1 / sqrt({0})",
    "sin": "sin{f}({0})",
    "sqrt": "sqrt{f}({0})",
    "sub": "{0} - {1}",
    "tanh": "tanh{f}({0})",
}
_ORDERED = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_COMPARISONS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _ORDERED.items()},
    **{
        f"{name}u": f"UNORDERED({{0}}, {{1}}) || {{0}} {sign} {{1}}"
        for name, sign in _ORDERED.items()
    },
    "ne": "{0} < {1} || {0} > {1}",
    "neu": "{0} != {1}",
    "lo": "{0} < {1}",
    "ls": "{0} <= {1}",
    "hi": "{0} > {1}",
    "hs": "{0} >= {1}",
    "num": "!UNORDERED({0}, {1})",
    "nan": "UNORDERED({0}, {1})",
}
_ROUNDINGS = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_PROPERTIES = {"finite": "isfinite", "infinite": "isinf", "notanumber": "isnan"}
_FLOAT_MODIFIERS = {"rn", "ftz", "sat", "approx", "full", *_ROUNDINGS}


def formula(instruction):
    """Any instruction of the two tables. One with a modifier that they do not cover is refused."""
    kind, extra = instruction.type, set(instruction.modifiers) - set(instruction.types)
    sources = _sources(instruction)
    if is_float(kind):
        if extra - _FLOAT_MODIFIERS or instruction.opcode not in _FLOAT:
            raise NotImplementedError(instruction.text)
        value = _FLOAT[instruction.opcode].format(*sources, f="f" if kind == "f32" else "")
        return _rounded(instruction, kind, value)
    if instruction.opcode in ("mul", "mad", "madc"):
        return _multiply(instruction)
    if instruction.opcode in ("addc", "subc") or extra == {"cc"}:
        return _with_carry(instruction, *sources)
    if extra or instruction.opcode not in _INTEGER:
        raise NotImplementedError(instruction.text)
    pattern = (
        "!{0}" if (instruction.opcode, kind) == ("not", "pred") else _INTEGER[instruction.opcode]
    )
    value = pattern.format(*sources, n=bits(kind), signed=int(is_signed(kind)))
    return write(instruction.operands[0], kind, value)


def _sources(instruction):
    flush = instruction.has("ftz")
    return [read(operand, instruction.type, flush) for operand in instruction.operands[1:]]


def _rounded(instruction, kind, value):
    if instruction.has("sat"):
        value = f"float_min(float_max({value}, 0), 1)"
    statement = write(instruction.operands[0], kind, value, instruction.has("ftz"))
    if mode := instruction.choose(_ROUNDINGS):
        if kind == "bf16":
            raise NotImplementedError(instruction.text)
        return f"fesetround({mode}); {statement} fesetround(FE_TONEAREST);"
    return statement


def _multiply(instruction):
    kind, (target, *_), (a, b, *_) = instruction.type, instruction.operands, _sources(instruction)
    wide = f"{kind[0]}{2 * bits(kind)}"
    value = f"(u64){a} * {b}" if instruction.has("lo") else f"({wide}){a} * {b}"
    if instruction.has("hi"):
        value = f"({value} >> {bits(kind)})"
    kind = wide if instruction.has("wide") else kind
    if instruction.opcode == "mul":
        return write(target, kind, value)
    addend = read(instruction.operands[3], kind)
    if instruction.opcode == "madc" or instruction.has("cc"):
        return _with_carry(instruction, value, addend)
    return write(target, kind, f"{value} + {addend}")


def _with_carry(instruction, a, b):
    word, sign = unsigned(instruction.type), "-" if instruction.opcode.startswith("sub") else "+"
    incoming = "carry" if instruction.opcode.endswith("c") else "0"
    outgoing = f"carry = total >> {bits(word)} & 1;" if instruction.has("cc") else ""
    total = f"u128 total = (u128)({word})({a}) {sign} ({word})({b}) {sign} {incoming};"
    return f"{{ {total} {write(instruction.operands[0], word, 'total')} {outgoing} }}"


def shift(instruction):
    """A shift by the width or more is that by the width, where x86 would wrap the distance."""
    target, source, distance = instruction.operands
    kind, sign = instruction.type, "<<" if instruction.opcode == "shl" else ">>"
    value, distance, width = read(source, kind), read(distance, "u32"), bits(kind)
    emptied = f"{value} >> {width - 1}" if is_signed(kind) else "0"
    return write(target, kind, f"{distance} < {width} ? {value} {sign} {distance} : {emptied}")


def funnel_shift(instruction):
    low, high, distance = _sources(instruction)
    distance = (
        f"{distance} & 31" if instruction.has("wrap") else f"{distance} < 32 ? {distance} : 32"
    )
    shifted = f"<< ({distance}) >> 32" if instruction.has("l") else f">> ({distance})"
    return write(instruction.operands[0], "u32", f"((u64){high} << 32 | {low}) {shifted}")


def find_top_bit(instruction):
    (source,), width = _sources(instruction), bits(instruction.type)
    length = f"bit_length({source} < 0 ? ~{source} : {source})"
    found = f"{width} - {length}" if instruction.has("shiftamt") else f"{length} - 1"
    return write(instruction.operands[0], "u32", f"{length} ? {found} : -1")


def select(instruction):
    target, if_true, if_false, condition = instruction.operands
    word = unsigned(instruction.type)
    value = f"{read(condition, 'pred')} ? {read(if_true, word)} : {read(if_false, word)}"
    return write(target, word, value)


def compare(instruction):
    """``setp`` gives a predicate and perhaps its opposite, and ``set`` a number."""
    targets, a, b, *other = instruction.operands
    a, b = (read(operand, instruction.type, instruction.has("ftz")) for operand in (a, b))
    joined = instruction.choose({"and": "&", "or": "|", "xor": "^"})
    rest = f" {joined} {read(other[0], 'pred')}" if other else ""
    holds = f"({instruction.choose(_COMPARISONS).format(a, b)})"
    if instruction.opcode == "set":
        kind = instruction.types[0]
        return write(targets, kind, f"({holds}{rest}) ? {1 if is_float(kind) else -1} : 0")
    first, _, second = targets.partition("|")
    opposite = write(second, "pred", f"!{holds}{rest}") if second else ""
    return write(first, "pred", holds + rest) + opposite


def classify_float(instruction):
    if (test := instruction.choose(_PROPERTIES)) is None:
        raise NotImplementedError(instruction.text)
    return write(instruction.operands[0], "pred", f"{test}({_sources(instruction)[0]}) != 0")


def convert(instruction):
    (to, source), (value,) = instruction.types, _sources(instruction)
    if whole := instruction.choose(_TO_WHOLE):
        value = f"{whole}({value})"
    if to == "bf16" and source != "f32":
        value = f"narrowed_to_odd({value})"
    if is_float(to):
        return _rounded(instruction, to, f"({c_type(to)}){value}")
    if is_float(source) or instruction.has("sat"):
        width = bits(to)
        low, high = (
            (-(2 ** (width - 1)), 2 ** (width - 1) - 1) if is_signed(to) else (0, 2**width - 1)
        )
        of_nan = 2 ** (width - 1) if 64 in (width, bits(source)) else 0
        value = f"clamped({value}, {low}.0L, {high}.0L, {of_nan}ul)"
    return write(instruction.operands[0], to, value)
