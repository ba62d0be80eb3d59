import pytest
import sklearn

from .helpers import MAKERS


def pytest_collection_modifyitems(items):
    if sklearn.__version__.startswith("1.6."):
        reason = "In scikit-learn 1.6 this check breaks on its own data, under the categorical tag."
        for item in items:
            if "check_positive_only_tag_during_fit" in item.name:
                item.add_marker(pytest.mark.xfail(reason=reason, raises=TypeError))


def _makers(word):
    names = [name for name in MAKERS if word in name]
    return pytest.fixture(params=names)(lambda request: MAKERS[request.param])


make = _makers("")
make_linear = _makers("linear")
make_net = _makers("net")
make_ordinal = _makers("ordinal")
make_abstaining = _makers("abstaining")
