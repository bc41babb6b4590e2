"""Weights, trials and offsets of a statsmodels model are never silently lost."""

import numpy as np
import pytest
import statsmodels.api as sm

from modelsel_sm.design.foreign import check_settings_are_kept, design_of_arrays

Y = np.array([0.0, 1, 1, 0, 1, 0])
X = np.arange(6.0)
GIVEN = np.linspace(2, 3, 6)
SETTINGS = [
    (sm.WLS, "weights"),
    (sm.GLM, "var_weights"),
    (sm.GLM, "offset"),
    (sm.GLM, "exposure"),
    (sm.Poisson, "offset"),
    (sm.Poisson, "exposure"),
    (sm.NegativeBinomial, "exposure"),
    (sm.Logit, "offset"),
]


def model_with(model_class, name):
    options = {name: GIVEN}
    if model_class is sm.GLM:
        options["family"] = sm.families.Poisson()
    return model_class(Y, X, **options)


@pytest.mark.parametrize(("model_class", "name"), SETTINGS)
def test_a_setting_reaches_the_design(model_class, name):
    design = design_of_arrays(model_with(model_class, name))
    found = design.weights if name.endswith("weights") else design.offset()
    np.testing.assert_allclose(found, np.log(GIVEN) if name == "exposure" else GIVEN)


@pytest.mark.parametrize(("model_class", "name"), SETTINGS)
def test_a_renamed_setting_is_an_error(model_class, name, monkeypatch):
    model = model_with(model_class, name)
    bases = ("WLS", "GLM", "CountModel", "BinaryModel")
    base = next(cls for cls in model_class.__mro__ if cls.__name__ in bases)
    original = base.__init__

    def renaming(self, *args, **options):
        original(self, *args, **options)
        self.renamed = vars(self).pop(name)

    monkeypatch.setattr(base, "__init__", renaming)
    check_settings_are_kept.cache_clear()
    with pytest.raises(RuntimeError, match=f"does not keep '{name}'"):
        design_of_arrays(model)
