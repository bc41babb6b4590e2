"""How the search's functions are compiled, and when numba's cached code is stale.

numba checks only the file of the function that it caches, although the machine code
also holds the helpers and constants of other files. It does name the cache's files
after the function. So each entry point carries a digest of all the kernels' source in
its name, and after any change numba finds nothing under the new name.

That naming is not documented by numba, and nor are ``_nrt``, the two ``no_*_wrapper``
options and ``is_jitted``. They are used only here, and ``test_compiling.py`` checks
their effects.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import TypeVar

from numba import njit
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {
    # Reassociation lets sums vectorise. Infinity must keep its meaning, so this is
    # not all of fastmath.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    # Division by zero gives infinity, with no test and no exception.
    "error_model": "numpy",
    # The search allocates nothing, so it need not count references to its arrays.
    "_nrt": False,
}

# Only compiled code calls these, and wrappers for Python take time to compile.
inner = njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS
)
# LLVM optimises a function again in each caller, so the middle layer is spliced in
# before that.
spliced = njit(inline="always", **_OPTIONS)


def entry_point(function: Function) -> Function:
    """Compile a function for Python to call, cached if some folder is writable."""
    function.__qualname__ += f"_{_source_digest()}"
    try:
        return njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    except RuntimeError:
        return njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def check_compiled(function: Callable[..., object]) -> None:
    """Refuse to run as plain Python, where the vector instructions do not exist."""
    if not is_jitted(function):
        raise RuntimeError(
            "BestSubset's search runs only compiled, but NUMBA_DISABLE_JIT is set. "
            "Unset it before Python starts, or use BestSubset(nbest='all') or "
            "Stepwise(), which need no compiler."
        )


@cache
def _source_digest() -> str:
    package = files("modelsel_sm")
    digest = hashlib.sha256()
    # The kernels take constants from arrays.py, and import nothing else of ours.
    for entry in (package / "support" / "arrays.py", package / "kernels"):
        for source in _sources(entry):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


def _sources(entry: Traversable) -> Iterator[Traversable]:
    if entry.is_dir():
        for child in sorted(entry.iterdir(), key=lambda child: child.name):
            yield from _sources(child)
    elif entry.is_file() and entry.name.endswith(".py"):
        yield entry
