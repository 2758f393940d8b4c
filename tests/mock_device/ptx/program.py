"""A whole module as C: its variables, its functions, and each instruction in turn."""

import math
import re
from typing import NamedTuple

from tests.mock_device.ptx import arithmetic, control, movement, syntax
from tests.mock_device.ptx.operands import identifier, literal, read, write

_TRANSLATORS = {
    # Threads of a warp need not run together, so each may find itself alone.
    "activemask": lambda instruction: write(instruction.operands[0], "u32", "1u << running->lane"),
    "atom": movement.atomic,
    "bar": control.barrier,
    "barrier": control.barrier,
    "bfind": arithmetic.find_top_bit,
    "bra": control.branch,
    "call": control.call,
    "cvt": arithmetic.convert,
    "cvta": movement.convert_address,
    "exit": lambda _: "return;",
    "fence": lambda _: ";",
    "ld": movement.load,
    "ldu": movement.load,
    "match": control.match,
    "membar": lambda _: ";",
    "mov": movement.move,
    "prefetch": lambda _: ";",
    "red": movement.atomic,
    "redux": control.reduce_warp,
    "ret": lambda _: "return;",
    "selp": arithmetic.select,
    "set": arithmetic.compare,
    "setp": arithmetic.compare,
    "shf": arithmetic.funnel_shift,
    "shfl": control.shuffle,
    "shl": arithmetic.shift,
    "shr": arithmetic.shift,
    "st": movement.store,
    "testp": arithmetic.classify_float,
    "trap": lambda _: 'fail("a trap");',
    "vote": control.vote,
}
_SPECIAL_REGISTERS = {
    "%laneid": "running->lane",
    "%lanemask_eq": "1u << running->lane",
    "%lanemask_lt": "(1u << running->lane) - 1",
    "%lanemask_le": "(2u << running->lane) - 1",
    "%lanemask_gt": "~((2u << running->lane) - 1)",
    "%lanemask_ge": "~((1u << running->lane) - 1)",
    **{
        f"%{name}.{axis}": f"{source}[{number}]"
        for number, axis in enumerate("xyz")
        for name, source in [
            ("tid", "running->index"),
            ("ntid", "launch.block"),
            ("ctaid", "block_index"),
            ("nctaid", "launch.grid"),
        ]
    },
}
_NAME = re.compile(r"[%\w$]+(?:\.[xyz]\b)?")


class Entry(NamedTuple):
    """What a launch must know of a kernel."""

    symbol: str
    parameter_bytes: list[int]
    shared_bytes: int
    """Its static shared memory, after which the dynamic begins."""
    most_threads: int
    threads_meet: bool


def translate(ptx):
    """C that follows device.h, and an `Entry` for the name of each kernel."""
    parts, lines, entries = list(syntax.parse(ptx)), [], {}
    variables = [part for part in parts if isinstance(part, syntax.Variable)]
    functions = [part for part in parts if isinstance(part, syntax.Function) and part.body]
    shared = [variable for variable in variables if variable.space == "shared"]
    helpers = [function.body for function in functions if not function.is_kernel]
    lines += [_declare(variable, "static ") for variable in variables if variable.space != "shared"]
    lines += [f"{_signature(function)};" for function in functions]
    # The kernel that is running says where these lie, as each has its own selection of them.
    shared += [each for each in _flat(helpers) if _is_shared(each)]
    lines += [f"static Reg {identifier(variable.name)};" for variable in shared]
    for function in functions:
        names, opening = _names_in(function.body), []
        if function.is_kernel:
            reached = names | _names_in(helpers)
            own = [each for each in _flat(function.body) if _is_shared(each)]
            opening = [f"Reg {identifier(variable.name)};" for variable in own]
            offsets, n_bytes = _lay_out([each for each in shared + own if each.name in reached])
            opening += [f"{identifier(name)}.u64 = {offset};" for name, offset in offsets.items()]
            for number, parameter in enumerate(function.parameters):
                opening.append(f"Reg {identifier(parameter.name)} = {{arguments[{number}]}};")
            entries[function.name] = _entry(function, n_bytes, helpers)
        for name in sorted(names & _SPECIAL_REGISTERS.keys()):
            opening.append(f"Reg {identifier(name)} = {{{_SPECIAL_REGISTERS[name]}}};")
        lines += [
            _signature(function),
            "{ u32 carry;",
            *opening,
            *_scope(function.body, names),
            "}",
        ]
    return "\n".join(lines), entries


def _signature(function):
    if function.is_kernel:
        return f"void {identifier(function.name)}(const u64 *arguments)"
    parameters = (f"Reg {identifier(parameter.name)}" for parameter in function.parameters)
    return f"static void {identifier(function.name)}({', '.join(parameters)})"


def _entry(kernel, shared_bytes, helpers):
    bound = re.search(r"\.(?:max|req)ntid\s+([\d, ]+)", kernel.directives)
    opcodes = {each.opcode for each in _instructions([kernel.body, helpers])}
    return Entry(
        identifier(kernel.name),
        [parameter.n_bytes for parameter in kernel.parameters],
        shared_bytes,
        math.prod(map(int, bound[1].split(","))) if bound else 1024,
        bool(opcodes & control.MEETINGS),
    )


def _lay_out(variables):
    """The offset of each shared variable, and where the static ones end."""
    offsets, end = {}, 0
    for variable in sorted(variables, key=lambda variable: variable.count == 0):
        alignment = variable.alignment if variable.count else 16
        offsets[variable.name] = -(-end // alignment) * alignment
        end = offsets[variable.name] + variable.n_bytes
    return offsets, end


def _declare(variable, storage=""):
    name = identifier(variable.name)
    values = ", ".join(map(_initial_value, variable.values))
    return (
        f"{storage}_Alignas(16) u{variable.item_bits} {name}_items[{variable.count}]"
        f"{f' = {{{values}}}' if values else ''}; {storage}Reg {name} = {{(u64){name}_items}};"
    )


def _initial_value(text):
    if (constant := literal(text)) is not None:
        return f"{constant}ul"
    return f"(u64){identifier(text.removeprefix('generic(').rstrip(')'))}_items"


def _scope(statements, used):
    for statement in statements:
        match statement:
            case list():
                yield from ("{", *_scope(statement, used), "}")
            case syntax.Label(name):
                yield f"{identifier(name)}:;"
            case syntax.Registers(names):
                yield from (f"Reg {identifier(name)};" for name in names if name in used)
            case syntax.Variable(space) if space != "shared":
                yield _declare(statement)
            case syntax.Instruction():
                yield _statement(statement)


def _statement(instruction):
    if any(kind.endswith(("x2", "128")) for kind in instruction.types):
        raise NotImplementedError(instruction.text)
    if not instruction.types and instruction.opcode not in _TRANSLATORS:
        raise NotImplementedError(instruction.text)
    code = _TRANSLATORS.get(instruction.opcode, arithmetic.formula)(instruction)
    return f"if ({read(instruction.guard, 'pred')}) {{ {code} }}" if instruction.guard else code


def _flat(statements):
    for statement in statements:
        yield from _flat(statement) if isinstance(statement, list) else [statement]


def _instructions(statements):
    return (each for each in _flat(statements) if isinstance(each, syntax.Instruction))


def _names_in(statements):
    return set(_NAME.findall(" ".join(each.text for each in _instructions(statements))))


def _is_shared(statement):
    return isinstance(statement, syntax.Variable) and statement.space == "shared"
