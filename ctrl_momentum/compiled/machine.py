"""Write a routine in Python, and get it as machine code for this processor.

The Python runs once, and each operation that it does on `Lanes`, an `Index` or `Memory` adds an instruction. LLVM then
compiles those in some tens of milliseconds. numba, which has to infer types first, takes seconds for the same loop, and
has no vector type with which to keep a whole time loop in registers.
"""

import contextlib
import ctypes
import functools
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from llvmlite import binding, ir

from ctrl_momentum.compiled.lanes import FLOAT, INTEGER, Lanes

#: Cells that advance together: four AVX-512 registers, or a number that fits the smaller register files.
WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 8
_FLOAT_BYTES = 8


def _on_integers(name: str, *leading: str) -> Callable[..., "Index"]:
    def emit(self: "Index", other: "Index | int") -> "Index":
        operand = other.value if isinstance(other, Index) else self.value.type(int(other))
        return Index(self.builder, getattr(self.builder, name)(*leading, self.value, operand))

    return emit


class Index:
    """A whole number, or a truth, that is the same in every lane and known only as the code runs.

    `//` and `%` are for numbers that are not negative.
    """

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    __add__ = __radd__ = _on_integers("add")
    __mul__ = __rmul__ = _on_integers("mul")
    __sub__, __floordiv__, __mod__ = _on_integers("sub"), _on_integers("udiv"), _on_integers("urem")
    __and__, __or__ = _on_integers("and_"), _on_integers("or_")
    __lt__, __le__ = _on_integers("icmp_signed", "<"), _on_integers("icmp_signed", "<=")
    __gt__, __ge__ = _on_integers("icmp_signed", ">"), _on_integers("icmp_signed", ">=")
    __eq__ = _on_integers("icmp_signed", "==")  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError("an index has no truth until the code runs; branch with Routine.when")

    def choose(self, yes: "Index | int", no: "Index | int") -> "Index":
        return Index(self.builder, self.builder.select(self.value, _integer(yes), _integer(no)))

    def at_most(self, bound: "Index | int") -> "Index":
        return (self < bound).choose(self, bound)

    def at_least(self, bound: "Index | int") -> "Index":
        return (self > bound).choose(self, bound)


def _integer(number: Index | int) -> ir.Value:
    return number.value if isinstance(number, Index) else INTEGER(number)


class Memory:
    """A place in a contiguous array of 8-byte values. `memory[row]` is a row of as many values as there are lanes."""

    def __init__(self, routine: "Routine", pointer: ir.Value, is_constant: bool) -> None:
        self._routine, self._builder, self._pointer, self._is_constant = routine, routine.builder, pointer, is_constant

    def __add__(self, values: Index | int) -> "Memory":
        return Memory(self._routine, self._builder.gep(self._pointer, [_integer(values)]), self._is_constant)

    def from_row(self, row: Index | int) -> "Memory":
        return self + row * self._routine.width

    def __getitem__(self, row: Index | int) -> Any:
        return Lanes(self._builder, self.from_row(row)._load(self._routine.vector))

    def __setitem__(self, row: Index | int, lanes: Any) -> None:
        address = self.from_row(row)._address(self._routine.vector)
        self._builder.store(self._routine.zero.like(lanes).floats, address, align=_FLOAT_BYTES)

    def shared(self, place: Index | int) -> Any:
        """The one float at this place, in every lane."""
        return self._routine.spread((self + place)._load(FLOAT))

    def integer(self, place: Index | int) -> Index:
        return Index(self._builder, (self + place)._load(INTEGER))

    def gathered(self, places: "Memory") -> Any:
        """In each lane, the float at that lane's own of these integer `places`."""
        vector = self._routine.vector(None)
        for lane in range(self._routine.width):
            vector = self._builder.insert_element(vector, (self + places.integer(lane))._load(FLOAT), INTEGER(lane))
        return Lanes(self._builder, vector)

    def take_next(self) -> Index:
        """Count the integer here up by one, and give what it was. No two threads get the same."""
        return Index(self._builder, self._builder.atomic_rmw("add", self._address(INTEGER), INTEGER(1), "monotonic"))

    def _address(self, kind: ir.Type) -> ir.Value:
        return self._builder.bitcast(self._pointer, kind.as_pointer())

    def _load(self, kind: ir.Type) -> ir.Value:
        value = self._builder.load(self._address(kind), align=_FLOAT_BYTES)
        if self._is_constant:
            # This lets LLVM move the load out of a loop that stores to other arrays.
            value.set_metadata("invariant.load", self._builder.module.add_metadata([]))
        return value


class Variable:
    """Lanes or an index that a loop or a branch may change. Lanes that start as floats, or as truths, must stay so."""

    def __init__(self, slot: ir.Value, first: Any) -> None:
        self._slot, self._builder, self._kind = slot, first.builder, type(first)
        self.value = first

    @property
    def value(self) -> Any:
        return self._kind(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, new: Any) -> None:
        self._builder.store(new.vector if isinstance(new, Lanes) else _integer(new), self._slot)


class Routine:
    """A function that is being written. It takes whichever arguments its code asks for by name, and returns nothing.

    Examples
    --------
    >>> from ctrl_momentum.compiled.machine import Routine
    >>> routine = Routine(width=2)
    >>> values = routine.array("values")
    >>> with routine.loop(0, routine.count("rows")) as row:
    ...     values[row] = np.sqrt(values[row]) + routine.number("shift")
    >>> squares = np.array([1.0, 4.0, 9.0, 16.0])
    >>> routine.compile()({"values": squares, "rows": 2, "shift": 0.5})
    >>> squares
    array([1.5, 2.5, 3.5, 4.5])
    """

    def __init__(self, width: int) -> None:
        self.width, self.vector = width, ir.VectorType(FLOAT, width)
        self._function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [INTEGER.as_pointer()]), "routine")
        # Arguments and variables go in the first block, which every later one can see.
        self._entry = ir.IRBuilder(self._function.append_basic_block())
        self._body = self._function.append_basic_block()
        self.builder = ir.IRBuilder(self._body)
        self._arguments: dict[str, tuple[str, ir.Value]] = {}
        self.zero: Any = Lanes(self.builder, self.vector(None))

    def _argument(self, name: str, kind: str) -> ir.Value:
        if name not in self._arguments:
            place = self._entry.gep(self._function.args[0], [INTEGER(len(self._arguments))])
            self._arguments[name] = kind, self._entry.load(place)
        return self._arguments[name][1]

    def count(self, name: str) -> Index:
        """An argument that is a whole number."""
        return Index(self.builder, self._argument(name, "count"))

    def number(self, name: str) -> Any:
        """An argument that is a float, in every lane."""
        return self.spread(self.builder.bitcast(self._argument(name, "number"), FLOAT))

    def array(self, name: str, is_constant: bool = False) -> Memory:
        """An argument that is a contiguous array. Nothing may write to one that `is_constant` while the code runs."""
        return Memory(self, self.builder.inttoptr(self._argument(name, "array"), FLOAT.as_pointer()), is_constant)

    def table(self, name: str) -> Memory:
        return self.array(name, is_constant=True)

    def spread(self, value: Index | ir.Value) -> Any:
        """One number in every lane."""
        builder, place = self.builder, ir.IntType(32)
        if isinstance(value, Index):
            value = builder.uitofp(value.value, FLOAT)
        first = builder.insert_element(self.vector(None), value, place(0))
        return Lanes(builder, builder.shuffle_vector(first, first, ir.VectorType(place, self.width)(None)))

    def either(self, condition: Index, yes: Any, no: Any) -> Any:
        """The lanes of `yes`, or else those of `no`."""
        choices = (self.zero.like(choice).floats for choice in (yes, no))
        return Lanes(self.builder, self.builder.select(condition.value, *choices))

    def every(self, truths: Lanes) -> Index:
        """Whether it holds in every lane."""
        return Index(self.builder, self.builder.bitcast(truths.truths, ir.IntType(self.width))) == -1

    def variable(self, first: Lanes | Index | int) -> Variable:
        if isinstance(first, Lanes):
            return Variable(self._entry.alloca(first.vector.type), first)
        return Variable(self._entry.alloca(INTEGER), Index(self.builder, _integer(first)))

    def when(self, condition: Index) -> contextlib.AbstractContextManager[Any]:
        return self.builder.if_then(condition.value)

    @contextlib.contextmanager
    def repeat(self) -> Iterator[Callable[[Index], None]]:
        """Do the block over and over. It is handed a function that leaves the loop if a condition holds."""
        builder = self.builder
        top, after = builder.append_basic_block(), builder.append_basic_block()

        def leave_if(condition: Index) -> None:
            with self.when(condition):
                builder.branch(after)

        builder.branch(top)
        builder.position_at_end(top)
        yield leave_if
        builder.branch(top)
        builder.position_at_end(after)

    @contextlib.contextmanager
    def loop(self, start: Index | int, stop: Index | int, step: int = 1) -> Iterator[Index]:
        """Do the block for each number of `range(start, stop, step)`."""
        counter = self.variable(start)
        with self.repeat() as leave_if:
            number = counter.value
            leave_if(number >= stop)
            yield number
            counter.value = number + step

    def compile(self) -> "Compiled":
        self._entry.branch(self._body)
        self.builder.ret_void()
        return Compiled(str(self._function.module), {name: kind for name, (kind, _) in self._arguments.items()})


class Compiled:
    """A routine's machine code. A call releases the GIL, and checks no bounds."""

    def __init__(self, text: str, arguments: dict[str, str]) -> None:
        module = binding.parse_assembly(text)
        machine = _target().create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=2, jit=True
        )
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        _optimise(module, machine)
        # The engine owns the code, which lives as long as it does.
        self._engine = binding.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self._call = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(self._engine.get_function_address("routine"))
        self._arguments = arguments
        self._layout = struct.Struct("".join("d" if kind == "number" else "q" for kind in arguments.values()))

    def __call__(self, arguments: Mapping[str, Any]) -> None:
        """Run it. Arguments that the routine never asked for are ignored."""
        values = [
            _address(arguments[name]) if kind == "array" else arguments[name] for name, kind in self._arguments.items()
        ]
        self._call(self._layout.pack(*values))


def _address(array: Any) -> int:
    assert array.flags.c_contiguous
    assert array.itemsize == _FLOAT_BYTES
    return array.ctypes.data


@functools.cache
def _target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple())


def _optimise(module: Any, machine: Any) -> None:
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    # The code is in vectors as it stands, and longer loops would only take longer to compile.
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
