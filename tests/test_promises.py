"""Programs and models made with a release keep working."""

import ast
import inspect
import json
import pickle
import re
from functools import partial
from operator import attrgetter
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone

import sklearn_ordinal as so
from sklearn_ordinal import nn
from sklearn_ordinal._io.storage import FORMAT
from sklearn_ordinal._selective.rules.guard import Guard
from sklearn_ordinal._utils.records import RECORDS

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("stored/format_*/*.pickle"))

# scikit-learn warns of its own classes, such as FrozenEstimator, under any other version.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def guard(model):
    return next(rule for rule in model._rules if isinstance(rule, Guard))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_predicts_as_it_did(path):
    model, X, results = pickle.loads(path.read_bytes())
    X = pd.DataFrame(X) if isinstance(X, dict) else X
    for each in (model, pickle.loads(pickle.dumps(model))):
        # A controller's decisions change it, so they come last.
        for name, expected in sorted(results.items(), key=lambda pair: pair[0] == "decide"):
            # The guard's verdicts alone would hide small changes.
            if name.startswith("so."):
                found = partial(getattr(so, name.removeprefix("so.")), each)
            else:
                found = guard(each).scores if name.startswith("_guard") else attrgetter(name)(each)
            if callable(found):
                found = found()["std_error"] if name == "summary" else found(X)
            if name == "decide":  # two copies of a controller must not give out the same ids
                assert not np.isin(found.ids, expected.ids).any()
                found, expected = found[:3], expected[:3]
            if np.asarray(expected).dtype.kind == "f":
                # A user's module computes in float32, whose last bits vary by processor.
                assert_allclose(found, expected, rtol=1e-4 if "module" in path.stem else 1e-7)
            else:
                assert_array_equal(found, expected)
    assert clone(model).get_params().keys() == model.get_params().keys()
    if hasattr(model, "partial_fit"):
        model.partial_fit(X, results["predict"])


def test_every_estimator_is_stored_in_the_current_format():
    stored = {
        type(pickle.loads(p.read_bytes())[0]) for p in STORED if p.parent.name == f"format_{FORMAT}"
    }
    classes = {member for member in map(vars(so).get, so.__all__) if isinstance(member, type)}
    assert stored == {member for member in classes if issubclass(member, BaseEstimator)}


def test_every_kind_of_record_is_in_a_stored_model():
    spies = {name: Mock(wraps=kind) for name, kind in RECORDS.items()}
    with patch.dict(RECORDS, spies):
        for path in STORED:
            pickle.loads(path.read_bytes())
    assert [name for name, spy in spies.items() if not spy.called] == []


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(inspect.Signature(bare))


def public_interface():
    """Return every public name with its signature, less what scikit-learn adds."""
    found = {}
    for module in (so, so.exceptions, so.export, so.inference, so.metrics, nn, so.plots):
        for name in module.__all__:
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            plain = inspect.ismodule(member) or (
                isinstance(member, type) and issubclass(member, Warning | np.ndarray)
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


def extends(pinned, found):
    """Tell whether a signature is the pinned one, but for new keywords with defaults."""
    old, new = (ast.parse(f"def f{text or '()'}: pass").body[0].args for text in (pinned, found))
    known = {argument.arg for argument in old.kwonlyargs}
    kept = [
        (argument, default)
        for argument, default in zip(new.kwonlyargs, new.kw_defaults, strict=True)
        if argument.arg in known or default is None
    ]
    new.kwonlyargs, new.kw_defaults = [pair[0] for pair in kept], [pair[1] for pair in kept]
    return ast.dump(old) == ast.dump(new)


@pytest.mark.parametrize(
    ("found", "allowed"),
    [
        ("(a, b=1, *, c=2)", True),
        ("(a, b=1, *, new=0, c=2)", True),
        ("(a, b=1, new=0, *, c=2)", False),
        ("(a, b=1, *, c=2, new)", False),
        ("(a, b=1, *, c=3)", False),
        ("(a, b=1)", False),
        ("(a, *, b=1, c=2)", False),
        ("(z, b=1, *, c=2)", False),
    ],
)
def test_only_a_new_keyword_extends_a_signature(found, allowed):
    assert extends("(a, b=1, *, c=2)", found) == allowed


def test_documented_names_and_signatures_are_kept():
    # interface.json has what the manual shows. A change to it needs its step in CHANGELOG.md.
    pinned, found = json.loads((HERE / "interface.json").read_text()), public_interface()
    assert pinned.keys() <= found.keys()
    assert [name for name in pinned if not extends(pinned[name], found[name])] == []


@pytest.mark.parametrize("module", [so, so.export, so.inference, so.metrics, nn, so.plots])
def test_the_source_of_public_objects_can_be_read(module):
    for name in module.__all__:
        if not inspect.ismodule(member := getattr(module, name)):
            assert re.search(rf"^(class|def) {name}\b", inspect.getsource(member), re.MULTILINE)


def test_results_pickle_under_public_names():
    results = so.Decisions([1], [True]), so.inference.Table("Title", ["a"], {"b": [1.5]})
    stored = pickle.dumps(results)
    assert b"._" not in stored.replace(b"numpy._", b"")
    assert repr(pickle.loads(stored)) == repr(results)


def test_the_readmes_code_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (HERE.parent / "README.md").read_text(), re.DOTALL)
    namespace = {}
    exec(code, namespace)
    assert 0 < namespace["rejected"].mean() < 1
    assert "review" in capsys.readouterr().out
