import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import njit

import modelsel_sm as ms
from modelsel_sm.kernels.subsets.compiling import inner, spliced

HELPER = """
from modelsel_sm.kernels.subsets.compiling import inner

@inner
def helper():
    return {}
"""

ENTRY = """
from modelsel_sm.kernels.helper import helper
from modelsel_sm.kernels.subsets.compiling import entry_point

@entry_point
def entry():
    return helper()
"""

CALL = """
from modelsel_sm.kernels.entry import entry
print(entry(), "cached" if entry.stats.cache_hits else "compiled")
"""

WITHOUT_COMPILER = """
import modelsel_sm as ms
data = {"x": [1, 2, 3, 5], "y": [1, 3, 2, 6]}
ms.select("y ~ x", data, [ms.BestSubset(nbest="all"), ms.Stepwise()], criteria="aic")
try:
    ms.select("y ~ x", data, ms.BestSubset())
except RuntimeError as error:
    print(error)
"""


def run(code, folder, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")}
    environment = inherited | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
    command = [sys.executable, "-W", "error", "-c", code]
    output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    return output.strip()


@pytest.fixture
def kernels(tmp_path):
    """A copy of the kernels, with an entry point that is quick to compile."""
    package = tmp_path / "modelsel_sm"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(ms.__file__).parent, package, ignore=caches)
    (package / "__init__.py").write_text("")
    (package / "kernels/helper.py").write_text(HELPER.format(1))
    (package / "kernels/entry.py").write_text(ENTRY)
    return package / "kernels"


def test_the_cache_is_used_until_a_helper_changes(kernels, tmp_path):
    assert run(CALL, tmp_path) == "1 compiled"
    assert run(CALL, tmp_path) == "1 cached"
    (kernels / "helper.py").write_text(HELPER.format(2))
    assert run(CALL, tmp_path) == "2 compiled"


def test_no_writable_folder_is_needed(kernels, tmp_path):
    # A file in the folder's place stops even a user who ignores permissions.
    blocked = kernels / "__pycache__"
    blocked.write_text("")
    output = run(CALL, tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert output == "1 compiled"


def test_a_disabled_compiler_is_named():
    root = Path(ms.__file__).parents[1]
    output = run(WITHOUT_COMPILER, root, NUMBA_DISABLE_JIT="1")
    assert "NUMBA_DISABLE_JIT is set" in output


def test_references_to_arrays_are_not_counted():
    def counts_references(decorator):
        compiled = decorator(lambda values: values.sum())
        compiled(np.ones(3))
        (code,) = compiled.inspect_llvm().values()
        return "NRT_decref" in code

    assert counts_references(njit)
    assert not counts_references(spliced)


def test_inner_functions_have_no_wrappers():
    doubled = inner(lambda x: 2 * x)
    assert spliced(lambda x: doubled(x))(1.5) == 3
    (code,) = doubled.inspect_llvm().values()
    assert "cpython" not in code
    assert "cfunc" not in code
    assert "alwaysinline" in code
