"""Writing a CPU kernel in Python, and compiling it with llvmlite, which needs no compiler on the machine.

A kernel is a function that runs once, on `Value`s, and so writes its instructions. Its positional parameters are
constants of the compiled code. Its keyword parameters are what each call passes: integers, and `Pointer`s.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from llvmlite import ir

from dnnlib.ops.cpu.machine_code import function_address
from dnnlib.ops.cpu.programs import CALL_WORDS, OFFSET_BITS, Program

INTEGER, POINTER = ir.IntType(64), ir.PointerType()
Kernel = Callable[..., list[int]]  # from its keyword arguments to a line of a `Program`
_KERNEL = ir.FunctionType(ir.VoidType(), [POINTER, POINTER])  # its arguments, and where each buffer starts


def _operator(on_integers: str, on_floats: str = "", comparison: str = "") -> Callable[["Value", Any], "Value"]:
    def apply(left: "Value", right: Any) -> "Value":
        emit = getattr(left.code.builder, on_integers if isinstance(left.raw.type, ir.IntType) else on_floats)
        return Value(left.code, emit(*filter(None, [comparison]), left.raw, left.like(right).raw))

    return apply


class Value:
    """An integer, a vector of floats, or the result of comparing either."""

    def __init__(self, code: "Code", raw: Any) -> None:
        self.code, self.raw = code, raw

    __add__, __sub__, __mul__ = _operator("add", "fadd"), _operator("sub", "fsub"), _operator("mul", "fmul")
    __floordiv__, __mod__, __and__ = _operator("sdiv"), _operator("srem"), _operator("and_", "and_")
    __lt__, __gt__, __ge__ = (_operator("icmp_signed", "fcmp_ordered", sign) for sign in ("<", ">", ">="))

    def like(self, other: Any) -> "Value":
        """A Python number becomes a constant of this one's type."""
        kind = self.raw.type
        if isinstance(other, Value):
            return other
        return Value(self.code, kind([float(other)] * kind.count if isinstance(kind, ir.VectorType) else other))

    def choose(self, yes: Any, no: Any) -> Any:
        return type(yes)(self.code, self.code.builder.select(self.raw, yes.raw, yes.like(no).raw))

    def times_plus(self, factor: Any, addend: "Value") -> "Value":
        """With one rounding."""
        fma = self.code.declared(f"llvm.fma.{self.code.suffix}", *[self.code.vector] * 4)
        return Value(self.code, self.code.builder.call(fma, [self.raw, self.like(factor).raw, addend.raw]))


class Pointer(Value):
    """To floats. `pointer[i]` is the vector that starts at the i-th."""

    def __add__(self, offset: Any) -> "Pointer":  # type: ignore[override]
        index = offset.raw if isinstance(offset, Value) else INTEGER(offset)
        return Pointer(self.code, self.code.builder.gep(self.raw, [index], source_etype=self.code.scalar))

    def __getitem__(self, offset: Any) -> Value:
        return Value(self.code, self.code.builder.load((self + offset).raw, align=4, typ=self.code.vector))

    def __setitem__(self, offset: Any, vector: Value) -> None:
        self.code.builder.store(vector.raw, (self + offset).raw, align=4)

    def prefetch(self) -> None:
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to be read, kept in all caches, and as data
        hint = self.code.declared("llvm.prefetch.p0", ir.VoidType(), POINTER, *(flag.type for flag in flags))
        self.code.builder.call(hint, [self.raw, *flags])

    def gathered(self, stride: Any) -> Value:
        builder, vector = self.code.builder, self.code.vector(None)
        for lane in range(self.code.width):
            value = builder.load((self + stride * lane).raw, typ=self.code.scalar)
            vector = builder.insert_element(vector, value, INTEGER(lane))
        return Value(self.code, vector)

    def repeated(self) -> Value:
        """The first float, in every lane."""
        builder, width = self.code.builder, self.code.width
        first = builder.insert_element(self.code.vector(None), builder.load(self.raw, typ=self.code.scalar), INTEGER(0))
        return Value(self.code, builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)([0] * width)))

    def store_sum(self, vector: Value) -> None:
        """Of its lanes, as one float."""
        code, name = self.code, f"llvm.vector.reduce.fadd.{self.code.suffix}"
        reduce = code.declared(name, code.scalar, code.scalar, code.vector)
        code.builder.store(code.builder.call(reduce, [code.scalar(-0.0), vector.raw], fastmath=("reassoc",)), self.raw)


class Variable:
    """A vector that a loop changes."""

    def __init__(self, first: Value) -> None:
        self.code = first.code
        with self.code.builder.goto_entry_block():
            self._slot = self.code.builder.alloca(self.code.vector)
        self.set(first)

    def get(self) -> Value:
        return Value(self.code, self.code.builder.load(self._slot, typ=self.code.vector))

    def set(self, value: Value) -> None:
        self.code.builder.store(value.raw, self._slot)


class Code:
    """One function that is being written. Its vectors hold `width` floats, in as many registers as that takes."""

    def __init__(self, signature: Any, dtype: torch.dtype = torch.float32, width: int = 1) -> None:
        self.module, self.width = ir.Module(), width
        self.function = ir.Function(self.module, signature, "kernel")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.scalar = ir.DoubleType() if dtype == torch.float64 else ir.FloatType()
        self.vector, self.suffix = ir.VectorType(self.scalar, width), f"v{width}f{8 * dtype.itemsize}"
        self.zeros = Value(self, self.vector([0.0] * width))

    def integer(self, value: Any) -> Value:
        return value if isinstance(value, Value) else Value(self, INTEGER(value))

    def word(self, array: Any, index: Any) -> Value:
        """From an array of integers, which is given as a raw pointer or as a Value that is its address."""
        array = self.builder.inttoptr(array.raw, POINTER) if isinstance(array, Value) else array
        place = self.builder.gep(array, [self.integer(index).raw], source_etype=INTEGER)
        return Value(self, self.builder.load(place, typ=INTEGER))

    def range(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
        """A loop of the compiled code. Python passes through its body once."""
        builder, start, before = self.builder, self.integer(start), self.builder.block
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch((start < stop).raw, body, after)
        builder.position_at_end(body)
        index = Value(self, builder.phi(INTEGER))
        yield index
        following = index + step
        index.raw.add_incoming(start.raw, before)
        index.raw.add_incoming(following.raw, builder.block)
        builder.cbranch((following < stop).raw, body, after)
        builder.position_at_end(after)

    def tensor(self, index: int) -> Pointer:
        """To the start of one that `Program.run` is given."""
        return self.pointer(self.integer(Program.tensor(index)))

    def pointer(self, word: Value) -> Pointer:
        start = self.word(self.function.args[1], word // 2**OFFSET_BITS)
        return Pointer(self, self.builder.inttoptr(start.raw, POINTER)) + word % 2**OFFSET_BITS

    def declared(self, name: str, result: Any, *parameters: Any) -> Any:
        """One of LLVM's own functions."""
        return self.module.globals.get(name) or ir.Function(self.module, ir.FunctionType(result, parameters), name)

    def finished(self) -> str:
        self.builder.ret_void()
        return str(self.module)


def kernel(write: Callable[..., None]) -> Callable[..., Kernel]:
    """The result takes a dtype, a vector's width and the constants. It compiles once for each choice of them."""
    passed = [p for p in inspect.signature(write).parameters.values() if p.kind == p.KEYWORD_ONLY]

    def instructions(dtype: torch.dtype, width: int, constants: tuple[Any, ...]) -> str:
        code, arguments = Code(_KERNEL, dtype, width), {}
        for index, parameter in enumerate(passed):
            word = code.word(code.function.args[0], index)
            arguments[parameter.name] = code.pointer(word) if parameter.annotation is Pointer else word
        write(code, *constants, **arguments)
        return code.finished()

    @functools.cache
    def compiled(dtype: torch.dtype, width: int, *constants: Any) -> Kernel:
        key = write.__module__, write.__name__, dtype, width, constants
        address = function_address(key, functools.partial(instructions, dtype, width, constants))
        return lambda **arguments: [address, *(arguments[parameter.name] for parameter in passed)]

    return compiled


@functools.cache
def runner() -> int:
    """What a thread runs: the calls of some lanes. Its context is the table, its calls per lane, and the buffers."""
    return function_address("runner", _write_runner)


def _write_runner() -> str:
    code = Code(ir.FunctionType(ir.VoidType(), [INTEGER, INTEGER, POINTER]))
    code.function.calling_convention = "win64cc" if sys.platform == "win32" else ""  # PyTorch calls this one
    builder, (begin, end, context) = code.builder, code.function.args
    table, calls = code.word(context, 0), code.word(context, 1)
    buffers = builder.gep(context, [INTEGER(2)], source_etype=INTEGER)
    for index in code.range(calls * Value(code, begin), calls * Value(code, end)):
        line = table + index * (8 * CALL_WORDS)
        address = code.word(line, 0)
        with builder.if_then((address > 0).raw):  # shorter lanes are padded with zeros
            function = builder.inttoptr(address.raw, _KERNEL.as_pointer())
            builder.call(function, [builder.inttoptr((line + 8).raw, POINTER), buffers])
    return code.finished()
