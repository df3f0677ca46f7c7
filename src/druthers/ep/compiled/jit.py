"""The decorators that make kernels and their parts, and the cache of what they compile."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba import types
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from druthers.ep.compiled.pipeline import KernelCompiler, translate_part
from druthers.ep.compiled.references import by_reference

Function = TypeVar("Function", bound=Callable[..., Any])

MATRIX, INTEGER = types.float64[:, ::1], types.int64

# Numba's cache misses a change to a callee in another file, so every cache entry is named after
# all of this package's sources.
_FINGERPRINT = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:8]

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract"},
}

# Each compiles or loads one `shared` function, and gives its address to the linker.
_SHARED: list[Callable[[], Any]] = []


class _Cache(FunctionCache):
    """A cache that cannot be read or written only costs time."""

    def __init__(self, function: Any, needs: list[Callable[[], Any]]) -> None:
        super().__init__(function)
        self._needs = needs

    def load_overload(self, signature: Any, context: Any) -> Any:
        for link in self._needs:
            link()
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(signature, result)


class _CompileNotice(event.Listener):
    """Logs once that the wait is for the compiler. Loading from the cache raises no event."""

    said = False

    def on_start(self, happening: event.Event) -> None:
        if not self.said and happening.data["dispatcher"].__module__.startswith("druthers."):
            self.said = True
            logging.getLogger("druthers").warning(
                "Compiling the engine, which takes up to half a minute. Later runs reuse it."
            )

    def on_end(self, happening: event.Event) -> None:
        """Nothing to say."""


event.register("numba:compile", _CompileNotice())


def _dispatcher(function: Any, allocates: bool, needs: list[Callable[[], Any]]) -> Any:
    function.__qualname__ += f"_{_FINGERPRINT}"
    for annotation in function.__annotations__.values():
        if hasattr(annotation, "_fields"):
            by_reference(annotation)
    options = {"nogil": True, "_nrt": allocates, **_OPTIONS}
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    with suppress(RuntimeError):  # no folder can be written: compile in every process instead
        dispatcher._cache = _Cache(function, needs)
    return dispatcher


def _offer_to_kernels(function: Any, signature_for: Any, generate_call: Any) -> None:
    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else signature_for(arguments)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(generate_call)


def _widened(kind: Any) -> Any:
    """Numba would translate a part again for each width of number, and for each constant."""
    if isinstance(kind, types.Integer):
        return types.int64
    return types.float64 if isinstance(kind, types.Float) else types.unliteral(kind)


def _part(function: Function, **options: bool) -> Function:
    translated = cache(lambda kinds: translate_part(function, kinds, _OPTIONS | options))

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = translated(signature.args)
        context.add_linking_libs([part.library])
        return context.call_internal(builder, part.fndesc, signature, values)

    _offer_to_kernels(
        function, lambda kinds: translated(tuple(map(_widened, kinds))).signature, call
    )
    return function


def kernel(function: Function) -> Function:
    """An entry point, called from Python. It and its parts read named tuples by field name only."""
    return cast(Function, _dispatcher(function, True, _SHARED))


def lean_kernel(function: Function) -> Function:
    """An entry point that is also `lean`."""
    return cast(Function, _dispatcher(function, False, _SHARED))


def routine(function: Function) -> Function:
    """A part of kernels, called with no keywords. It may allocate.

    Reading an array from a tuple then counts a reference, so loops belong in `lean` parts.
    """
    return _part(function, _nrt=True)


def lean(function: Function) -> Function:
    """A part that never allocates, so that its arrays need no counting of references.

    That would cost more than a light user's whole update.
    """
    return _part(function, _nrt=False)


def inlined(function: Function) -> Function:
    """As `lean`, and compiled into its caller."""
    return _part(function, _nrt=False, forceinline=True)


def shared(*kinds: Any) -> Callable[[Function], Function]:
    """A large `lean` part with these argument types, compiled once for all kernels to call."""

    def decorate(function: Function) -> Function:
        dispatcher, symbol = _dispatcher(function, False, []), f"druthers_{function.__name__}"

        @cache
        def link() -> Any:
            dispatcher.compile(kinds)
            result = dispatcher.overloads[kinds]
            address = result.library.get_pointer_to_function(result.fndesc.mangled_name)
            binding.add_symbol(symbol, address)
            return result.signature

        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            convention, returned = context.call_conv, signature.return_type
            prototype = convention.get_function_type(returned, kinds)
            callee = cgutils.get_or_insert_function(builder.module, prototype, symbol)
            return convention.call_function(builder, callee, returned, kinds, values)[1]

        _SHARED.append(link)
        _offer_to_kernels(function, lambda _: link(), call)
        return function

    return decorate
