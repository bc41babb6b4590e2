import inspect
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import modelsel_sm as ms


def test_heavy_dependencies_are_imported_on_first_use():
    heavy = {"numba", "seaborn", "matplotlib", "joblib", "tqdm"}
    code = f"import sys, modelsel_sm; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    "module", [ms, ms.vc, ms.paper], ids=lambda module: module.__name__
)
def test_every_public_name_has_an_example(module):
    public = {name: getattr(module, name) for name in module.__all__}
    assert [
        name
        for name, value in public.items()
        if callable(value) and ">>>" not in (inspect.getdoc(value) or "")
    ] == []


def test_the_blas_setting_is_restored_even_after_an_error(d):
    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(ValueError, match="distinct values"):
            ms.select("y ~ x", d, ms.Polynomial(max_degree=40))
        assert threadpool_info() == before
