"""Reads PTX into functions, variables and instructions."""

import re
from dataclasses import dataclass

_IGNORED = re.compile(r"//.*|^\s*\.(?:version|target|address_size|file|loc|pragma)\b.*", re.M)
_HEADER = re.compile(
    r"\s*(?P<linkage>(?:\.\w+\s+)*?)\.(?P<kind>entry|func)\s*(?:\.attribute\(.*?\)\s*)?"
    r"(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?"
    r"(?P<directives>[^{;]*);?"
)
_STATEMENT = re.compile(r"\s*([{}]|[\w$]+:(?!:)|[^;]+;)")
_VARIABLE = re.compile(
    r"\.(?P<space>param|shared|local|global|const)\b.*?\.(?P<type>[usbf]\d+)\s[^=]*?"
    r"(?P<name>[\w$]+)(?:\[(?P<count>\d*)\])?\s*(?:=\s*(?P<values>.*))?$",
    re.S,
)
_TYPE = re.compile(r"[usb](8|16|32|64|128)|b?f(16|32|64)(x2)?|pred")


@dataclass
class Variable:
    space: str
    name: str
    item_bits: int
    count: int
    """Zero for dynamic shared memory, whose size the launch gives."""
    alignment: int
    values: list[str]

    @property
    def n_bytes(self):
        return self.count * self.item_bits // 8


@dataclass
class Registers:
    names: list[str]


@dataclass
class Label:
    name: str


@dataclass
class Instruction:
    """Such as ``@%p1 ld.global.u32 %r1, [%rd2+4]``."""

    text: str
    guard: str | None
    opcode: str
    modifiers: list[str]
    types: list[str]
    operands: list[str]

    @property
    def type(self):
        return self.types[-1]

    def has(self, modifier):
        return modifier in self.modifiers

    def choose(self, table, default=None):
        """The table's value for whichever of its keys is a modifier."""
        return next((table[key] for key in self.modifiers if key in table), default)


@dataclass
class Function:
    name: str
    is_kernel: bool
    parameters: list[Variable]
    """The results come first."""
    directives: str
    body: list | None
    """Statements, among which a list is a nested scope. None if it is only declared."""


def parse(ptx):
    """The module's variables and functions, in order."""
    text, position = _IGNORED.sub("", ptx).rstrip(), 0
    while position < len(text):
        if header := _HEADER.match(text, position):
            body, position = None, header.end()
            if not header[0].endswith(";"):
                body, position = _scope(text, position + 1)
            declared = split(header["results"] or "") + split(header["parameters"] or "")
            parameters = [_variable(each) for each in declared]
            is_kernel = header["kind"] == "entry"
            yield Function(header["name"], is_kernel, parameters, header["directives"], body)
        else:
            statement = _STATEMENT.match(text, position)
            position = statement.end()
            yield _variable(statement[1][:-1])


def split(text):
    """At the commas that are outside braces and parentheses."""
    parts = re.findall(r"(?:\{[^}]*\}|\([^)]*\)|[^,])+", text)
    return [part.strip() for part in parts if part.strip()]


def _scope(text, position):
    statements = []
    while True:
        found = _STATEMENT.match(text, position)
        statement, position = found[1], found.end()
        if statement == "}":
            return statements, position
        if statement == "{":
            inner, position = _scope(text, position)
            statements.append(inner)
        elif statement.endswith(":"):
            statements.append(Label(statement[:-1]))
        elif statement.startswith(".reg"):
            statements.append(_registers(statement[:-1]))
        elif statement.startswith("."):
            statements.append(_variable(statement[:-1]))
        else:
            statements.append(_instruction(statement[:-1].strip()))


def _registers(text):
    names = []
    for name in split(re.sub(r"\.reg\s*\.\w+", "", text)):
        stem, _, count = name.rstrip(">").partition("<")
        names += [f"{stem}{number}" for number in range(int(count))] if count else [name]
    return Registers(names)


def _variable(text):
    found = _VARIABLE.search(text)
    if found is None:
        raise NotImplementedError(text)
    bits, aligned = int(found["type"][1:]), re.search(r"(?<!\.ptr )\.align (\d+)", text)
    count = 1 if found["count"] is None else int(found["count"] or 0)
    values = split((found["values"] or "").strip("{} "))
    alignment = int(aligned[1]) if aligned else bits // 8
    return Variable(found["space"], found["name"], bits, count, alignment, values)


def _instruction(text):
    guard, head, rest = re.fullmatch(r"(?:@(\S+)\s+)?([\w.:]+)(.*)", text, re.S).groups()
    opcode, *modifiers = head.split(".")
    types = [modifier for modifier in modifiers if _TYPE.fullmatch(modifier)]
    return Instruction(text, guard, opcode, modifiers, types, split(rest))
