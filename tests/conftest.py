import pytest

from .helpers import MAKERS


def _makers(word):
    names = [name for name in MAKERS if word in name]
    return pytest.fixture(params=names)(lambda request: MAKERS[request.param])


make = _makers("")
make_linear = _makers("linear")
make_net = _makers("net")
make_ordinal = _makers("ordinal")
make_abstaining = _makers("abstaining")
