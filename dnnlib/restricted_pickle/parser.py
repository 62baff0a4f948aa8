"""An interpreter for the binary pickle opcodes that records calls instead of making them.

`pickle.Unpickler` with a guarded `find_class` is not enough: it allocates whatever a length field or
memo index asks for, and hashes keys of any depth.
"""

import io
import pickletools
from collections.abc import Collection
from typing import Any

from dnnlib.restricted_pickle.values import Call, DamagedPickle, ForbiddenName, Name, UnusualPickle, expect, show

MOST_OPCODES = 2_000_000  # each may build an object, so this bounds time and memory
LONGEST_KEY = 256
PERSISTENT_ID = "persistent id"  # allow this name to get such references as a `Call`

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


def parse(
    data: bytes | io.BytesIO,
    allowed: Collection[str],
    dict_classes: Collection[str] = (),
    references: list[Call] | None = None,
    python2: bool = False,
) -> tuple[Any, int]:
    """The next pickle in `data`, and the position of its end.

    Calls of `allowed` names become `Call` records, and instances of `dict_classes` become plain dicts.
    Any other name raises `ForbiddenName`. `references` collects the persistent ids.
    `python2` reads its strings, which may be text or bytes: short ones as text, and long ones as bytes.
    """
    stream = data if isinstance(data, io.BytesIO) else io.BytesIO(data)  # unlike a file, it allocates only what it has
    parser = _Parser(allowed, dict_classes, [] if references is None else references, python2)
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            if count == MOST_OPCODES:
                raise UnusualPickle(f"it has more than {MOST_OPCODES:,} instructions")
            parser.execute(opcode.name, argument)
    except (IndexError, KeyError):
        raise DamagedPickle(f"byte {stream.tell()} refers to something that is not there") from None
    except (ValueError, OverflowError):
        end = stream.tell()
        fault = f"byte {end} is garbled" if stream.read(1) else f"it is cut short after {end:,} bytes"
        raise DamagedPickle(fault) from None
    if parser.below_marks or len(parser.stack) != 1:
        raise DamagedPickle(f"it stops unfinished at byte {stream.tell()}")
    return parser.stack[0], stream.tell()


class _Parser:
    def __init__(
        self, allowed: Collection[str], dict_classes: Collection[str], references: list[Call], python2: bool
    ) -> None:
        self.allowed, self.dict_classes, self.references, self.python2 = allowed, dict_classes, references, python2
        self.stack: list[Any] = []
        self.below_marks: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def execute(self, opcode: str, argument: Any) -> None:
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
            case "MARK":
                self.below_marks.append(self.stack)
                self.stack = []
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self.pop(1) if opcode == "APPEND" else self.pop_to_mark()
                expect(self.stack[-1], list, "what should be a list").extend(items)
            case "SETITEM" | "SETITEMS":
                self.set_items(self.pop(2) if opcode == "SETITEM" else self.pop_to_mark())
            case "POP":
                self.stack.pop()
            case "BUILD":
                state = self.stack.pop()
                if not isinstance(self.stack[-1], dict):  # a dict subclass keeps only its items
                    expect(self.stack[-1], Call, "what should be an object").state = state
            case _:
                value = self.new_value(opcode, argument)  # first, because it may swap the stack
                self.stack.append(value)

    def new_value(self, opcode: str, argument: Any) -> Any:
        match opcode:
            case "BINGET" | "LONG_BINGET":
                return self.memo[argument]
            case "BININT" | "BININT1" | "BININT2" | "LONG1" | "BINFLOAT":
                return argument
            case "SHORT_BINUNICODE" | "BINUNICODE" | "BINUNICODE8":
                return argument
            case "SHORT_BINSTRING" | "SHORT_BINBYTES" if self.python2:
                return argument if isinstance(argument, str) else argument.decode("latin-1")
            case "BINSTRING" if self.python2:
                return memoryview(argument.encode("latin-1"))
            case "SHORT_BINBYTES" | "BINBYTES" | "BINBYTES8" | "BYTEARRAY8":
                return memoryview(argument)
            case "REDUCE" | "NEWOBJ":
                return self.record_call(*self.pop(2))
            case "EMPTY_DICT":
                return {}
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self.pop_to_mark() if opcode == "TUPLE" else self.pop(int(opcode[-1])))
            case "FROZENSET":
                return self.pop_to_mark()
            case "GLOBAL":
                return self.name(argument.replace(" ", ".", 1))
            case "STACK_GLOBAL":
                return self.name(".".join(expect(part, str, "a function's name") for part in self.pop(2)))
            case "BINPERSID":
                reference = Call(self.name(PERSISTENT_ID).dotted, expect(self.stack.pop(), tuple, "a persistent id"))
                self.references.append(reference)
                return reference
        if opcode not in _CONSTANTS:  # Python 2's strings, for example
            raise UnusualPickle(f"it has the instruction {opcode}")
        return _CONSTANTS[opcode]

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
