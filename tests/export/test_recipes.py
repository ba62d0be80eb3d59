"""The code blocks of docs/deploying.rst, whose packages are too slow to load for a doctest."""

import doctest
import re
import textwrap
from pathlib import Path

import pytest

from ..helpers import run_python

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "deploying.rst").read_text()
SERVE, MLFLOW, SHAP = map(
    textwrap.dedent, re.findall(r"code-block:: python\n((?:\n|   .*\n)+)", PAGE)
)
SETUP = "".join(e.source for e in doctest.DocTestParser().get_examples(PAGE.split("MLflow\n")[0]))


def test_mlflow_serves_labels_confidences_and_rejections(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    (tmp_path / "serve.py").write_text(SERVE)
    check = """
label, rejected = model.predict_with_reject(X[:5])
assert decisions.to_dict("list") == {
    "label": label.tolist(),
    "confidence": model.predict_confidence(X[:5]).tolist(),
    "rejected": rejected.tolist(),
}
"""
    run_python(f"import os, sys\n{SETUP}os.chdir(sys.argv[1])\n{MLFLOW}{check}", tmp_path)
    assert {path.suffix for path in tmp_path.rglob("model.*")} == {".skops"}


def test_shap_splits_a_wrappers_confidence_among_the_columns():
    check = """
total = explanation.base_values + explanation.values.sum(axis=1)
np.testing.assert_allclose(total, model.predict_confidence(X[:5]))
print(X.columns[abs(explanation.values).mean(axis=0).argmax()])
"""
    assert run_python(SETUP + SHAP + check).strip() == "age"
