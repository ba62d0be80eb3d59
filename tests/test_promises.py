"""Programs and models made with a release keep working."""

import inspect
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone

import sklearn_ordinal as so
from sklearn_ordinal._storage import FORMAT

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("stored/format_*/*.pickle"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_predicts_as_it_did(path):
    model, X, results = pickle.loads(path.read_bytes())
    for method, expected in results.items():
        found = model.summary()["std_error"] if method == "summary" else getattr(model, method)(X)
        compare = assert_allclose if np.asarray(expected).dtype.kind == "f" else assert_array_equal
        compare(found, expected)
    assert clone(model).get_params().keys() == model.get_params().keys()
    if hasattr(model, "partial_fit"):
        model.partial_fit(X, results["predict"])


def test_every_estimator_is_stored_in_the_current_format():
    stored = {
        type(pickle.loads(p.read_bytes())[0]) for p in STORED if p.parent.name == f"format_{FORMAT}"
    }
    classes = {member for member in map(vars(so).get, so.__all__) if isinstance(member, type)}
    assert stored == {member for member in classes if issubclass(member, BaseEstimator)}


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(inspect.Signature(bare))


def public_interface():
    """Return every public name with its signature, less what scikit-learn adds."""
    found = {}
    for module in (so, so.exceptions, so.inference, so.metrics, so.plots):
        for name in module.__all__:
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            plain = inspect.ismodule(member) or (
                isinstance(member, type) and issubclass(member, Warning)
            )
            found[path] = "" if plain else signature(member)
            for key, method in (
                inspect.getmembers(member, inspect.isroutine) if isinstance(member, type) else ()
            ):
                if key[0] != "_" and (getattr(method, "__module__", "") or "").startswith(
                    "sklearn_ordinal"
                ):
                    found[f"{path}.{key}"] = signature(method)
    return found


def test_public_names_and_signatures_are_pinned():
    # Add to interface.json with each new name or keyword; never change or remove one.
    assert public_interface() == json.loads((HERE / "interface.json").read_text())


def test_the_readmes_code_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (HERE.parent / "README.md").read_text(), re.DOTALL)
    namespace = {}
    exec(code, namespace)
    assert 0 < namespace["rejected"].mean() < 1
    assert "review" in capsys.readouterr().out
