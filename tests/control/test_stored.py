"""Controllers and databases that a release has stored."""

import copy
import gzip
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sklearn_ordinal as so

from .streams import stream, value

STORED = Path(__file__).parents[1] / "stored"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def test_a_controller_of_format_4_goes_on_with_its_account_and_its_ids(store):
    # It had served 6,000 rows, whose labels came out of order, and some never.
    stored = gzip.decompress((STORED / "format_4/controller_in_service.gz").read_bytes())
    controller, known = pickle.loads(stored)
    controller.set_params(store=store)
    counts = [0, 1, 4, 5, 6]
    assert_array_equal(controller.pending_, known["pending"])
    assert_array_equal(controller.summary()["value"][counts], known["summary"][counts])
    assert controller.threshold_ == pytest.approx(known["threshold"])
    rejected = so.predict_with_reject(controller, known["X"][6000:6400]).rejected
    assert np.mean(rejected != known["rejected"][:400]) < 0.03

    controller.update(np.arange(6000), known["y"][:6000])
    assert_allclose(controller.summary()["value"][:7], known["settled"])
    assert not len(controller.queue())
    assert controller.decide(known["X"][6000:]).ids.min() > 6000
    assert value(controller, "rows") == 8000


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("format_*/*.sqlite")), ids=lambda p: p.parent.name
)
def test_a_stored_database_opens_and_decides_as_it_did(path, tmp_path):
    twin, X, _ = pickle.loads(path.with_suffix(".pickle").read_bytes())
    url = f"sqlite:///{shutil.copy(path, tmp_path)}"
    controller = so.RiskController(twin.model, store=url, audit_rate=twin.audit_rate)
    assert str(controller.summary()) == str(twin.summary())
    assert str(controller.history()) == str(twin.history())
    assert_array_equal(
        controller.decide(X)[:3], twin.set_model(copy.deepcopy(twin.model)).decide(X)[:3]
    )
    waiting = controller.queue()
    assert not len(controller.update(waiting, [0] * len(waiting)).queue())


def test_a_model_has_one_name_in_every_worker():
    X, y = stream(2000)
    fitted = so.TunedRejectClassifier(so.LinearAbstainingClassifier(), max_miss=0.3).fit(X, y)
    model = clone(fitted).fit(X[:1500], y[:1500])
    names = [
        so.RiskController(each).model_id_
        for each in (fitted, pickle.loads(pickle.dumps(fitted)), model)
    ]
    assert names[0] == names[1] != names[2]
