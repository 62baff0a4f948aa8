"""An interpreter for the binary pickle opcodes that records calls instead of making them.

`pickle.Unpickler` with a guarded `find_class` is not enough: it allocates whatever a length field or
memo index asks for, and hashes keys of any depth.
"""

import pickle
import pickletools
import struct
from collections.abc import Collection
from typing import Any

from dnnlib.restricted_pickle.values import Call, DamagedPickle, ForbiddenName, Name, UnusualPickle, expect, show

MOST_OPCODES = 2_000_000  # each may build an object, so this bounds time and memory
LONGEST_KEY = 256
PERSISTENT_ID = "persistent id"  # allow this name to get such references as a `Call`

_ALL_OPCODES = {opcode.code.encode("latin-1"): opcode.name for opcode in pickletools.opcodes}
_CONSTANTS = {pickle.NONE: None, pickle.NEWTRUE: True, pickle.NEWFALSE: False, pickle.EMPTY_TUPLE: ()}
_TUPLE_LENGTHS = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
# Opcodes, with the struct format of the number that follows each.
_NUMBERS = {pickle.BININT1: "B", pickle.BININT2: "<H", pickle.BININT: "<i", pickle.BINFLOAT: ">d"}
_TEXTS = {pickle.SHORT_BINUNICODE: "B", pickle.BINUNICODE: "<I", pickle.BINUNICODE8: "<Q"}
_BYTES = {pickle.SHORT_BINBYTES: "B", pickle.BINBYTES: "<I", pickle.BINBYTES8: "<Q", pickle.BYTEARRAY8: "<Q"}
_MEMO_READS = {pickle.BINGET: "B", pickle.LONG_BINGET: "<I"}
_MEMO_WRITES = {pickle.BINPUT: "B", pickle.LONG_BINPUT: "<I"}
_HEADERS = {pickle.PROTO: "B", pickle.FRAME: "<Q"}


def parse(
    data: bytes | memoryview,
    allowed: Collection[str],
    dict_classes: Collection[str] = (),
    references: list[Call] | None = None,
    python2: bool = False,
) -> tuple[Any, int]:
    """The first pickle in `data`, and its length in bytes.

    Calls of `allowed` names become `Call` records, and instances of `dict_classes` become plain dicts.
    Any other name raises `ForbiddenName`. `references` collects the persistent ids.
    `python2` reads its strings, which may be text or bytes: short ones as text, and long ones as bytes.
    """
    parser = _Parser(memoryview(data), allowed, dict_classes, python2)
    result = parser.run()
    if references is not None:
        references += parser.references
    return result


class _Parser:
    def __init__(
        self, data: memoryview, allowed: Collection[str], dict_classes: Collection[str], python2: bool
    ) -> None:
        self.data, self.allowed, self.dict_classes, self.python2 = data, allowed, dict_classes, python2
        self.position = 0
        self.stack: list[Any] = []
        self.below_marks: list[list[Any]] = []
        self.memo: dict[int, Any] = {}
        self.references: list[Call] = []

    def run(self) -> tuple[Any, int]:
        try:
            for _ in range(MOST_OPCODES):
                opcode = bytes(self.take(1))
                if opcode == pickle.STOP:
                    if self.below_marks or len(self.stack) != 1:
                        raise DamagedPickle(f"it stops unfinished at byte {self.position}")
                    return self.stack[0], self.position
                self.execute(opcode)
        except (IndexError, KeyError):
            raise DamagedPickle(f"byte {self.position} refers to something that is not there") from None
        except UnicodeDecodeError:
            raise DamagedPickle(f"the text before byte {self.position} is not UTF-8") from None
        raise UnusualPickle(f"it has more than {MOST_OPCODES:,} instructions")

    def execute(self, opcode: bytes) -> None:
        if opcode in _MEMO_READS:
            self.stack.append(self.memo[self.number(_MEMO_READS[opcode])])
        elif opcode == pickle.MEMOIZE:
            self.memo[len(self.memo)] = self.stack[-1]
        elif opcode in _MEMO_WRITES:
            self.memo[self.number(_MEMO_WRITES[opcode])] = self.stack[-1]
        elif opcode in _HEADERS:
            self.number(_HEADERS[opcode])
        elif opcode == pickle.MARK:
            self.below_marks.append(self.stack)
            self.stack = []
        elif opcode in (pickle.APPEND, pickle.APPENDS, pickle.ADDITEMS):
            items = self.pop(1) if opcode == pickle.APPEND else self.pop_to_mark()
            expect(self.stack[-1], list, "what should be a list").extend(items)
        elif opcode in (pickle.SETITEM, pickle.SETITEMS):
            self.set_items(self.pop(2) if opcode == pickle.SETITEM else self.pop_to_mark())
        elif opcode == pickle.POP:
            self.stack.pop()
        elif opcode == pickle.BUILD:
            state = self.stack.pop()
            if not isinstance(self.stack[-1], dict):  # a dict subclass keeps only its items
                expect(self.stack[-1], Call, "what should be an object").state = state
        else:
            value = self.new_value(opcode)  # first, because it may swap the stack
            self.stack.append(value)

    def new_value(self, opcode: bytes) -> Any:
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        if opcode in _NUMBERS:
            return self.number(_NUMBERS[opcode])
        if opcode in _TEXTS:
            return str(self.take(self.number(_TEXTS[opcode])), "utf-8", "surrogatepass")
        if self.python2 and opcode in (pickle.SHORT_BINSTRING, pickle.SHORT_BINBYTES):
            return str(self.take(self.number("B")), "latin-1")
        if self.python2 and opcode == pickle.BINSTRING:
            return self.take(self.number("<I"))
        if opcode in _BYTES:
            return self.take(self.number(_BYTES[opcode]))
        if opcode in _TUPLE_LENGTHS:
            return tuple(self.pop(_TUPLE_LENGTHS[opcode]))
        match opcode:
            case pickle.REDUCE | pickle.NEWOBJ:
                return self.record_call(*self.pop(2))
            case pickle.EMPTY_DICT:
                return {}
            case pickle.EMPTY_LIST | pickle.EMPTY_SET:
                return []
            case pickle.TUPLE:
                return tuple(self.pop_to_mark())
            case pickle.FROZENSET:
                return self.pop_to_mark()
            case pickle.LONG1:
                return int.from_bytes(self.take(self.number("B")), "little", signed=True)
            case pickle.GLOBAL:
                return self.name(f"{self.line()}.{self.line()}")
            case pickle.STACK_GLOBAL:
                return self.name(".".join(expect(part, str, "a function's name") for part in self.pop(2)))
            case pickle.BINPERSID:
                reference = Call(self.name(PERSISTENT_ID).dotted, expect(self.stack.pop(), tuple, "a persistent id"))
                self.references.append(reference)
                return reference
        if opcode in _ALL_OPCODES:  # Python 2's strings, for example
            raise UnusualPickle(f"byte {self.position} is the instruction {_ALL_OPCODES[opcode]}")
        raise DamagedPickle(f"byte {self.position} is an unexpected instruction, 0x{opcode.hex()}")

    def name(self, dotted: str) -> Name:
        if dotted not in self.allowed and dotted not in self.dict_classes:
            raise ForbiddenName(dotted)
        return Name(dotted)

    def record_call(self, function: Any, args: Any) -> Call | dict[Any, Any]:
        dotted = expect(function, Name, "what should be a function").dotted
        expect(args, tuple, f"the argument list of {dotted}")
        if dotted not in self.dict_classes:
            return Call(dotted, args)
        if args:
            raise UnusualPickle(f"{dotted} is given arguments")
        return {}

    def set_items(self, items: list[Any]) -> None:
        target = expect(self.stack[-1], dict, "what should be a dict")
        for index in range(0, len(items), 2):
            key = items[index]
            # Nested tuples and long integers can be made to take for ever to hash or to insert.
            is_short_text = isinstance(key, str) and len(key) <= LONGEST_KEY
            if not (is_short_text or (isinstance(key, int) and key.bit_length() <= 64)):
                raise UnusualPickle(f"a dict's key is {show(key)}")
            target[key] = items[index + 1]

    def pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def pop_to_mark(self) -> list[Any]:
        items, self.stack = self.stack, self.below_marks.pop()
        return items

    def take(self, count: int) -> memoryview:
        start, self.position = self.position, self.position + count
        if self.position > len(self.data):
            raise DamagedPickle(f"it is cut short after {len(self.data):,} bytes")
        return self.data[start : self.position]

    def number(self, layout: str) -> Any:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))[0]

    def line(self) -> str:
        ahead = bytes(self.data[self.position : self.position + LONGEST_KEY])
        return str(self.take(len(ahead.partition(b"\n")[0]) + 1)[:-1], "utf-8")
