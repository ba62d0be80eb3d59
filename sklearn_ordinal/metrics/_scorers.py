"""Scorers for ``scoring=``, which get the order and the confidence from the model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._data.dask import gather
from .._data.labels import distinct, read_labels
from .._data.pairing import check_pairing
from .._selective.decisions.costs import read_costs
from .._selective.decisions.order import fitted_order, model_order, spread_proba
from .._selective.decisions.predict import (
    predict_labels,
    predict_outputs,
    predict_proba,
    predict_with_reject,
)
from .._selective.wrapping.nested import final_estimator, is_ours
from .._utils.checks import check_number, check_option
from .._utils.types import Array, Costs, Estimator, Order, TableLike, VectorLike
from ._decisions import coverage_score, mean_cost, miss_rate, selective_risk
from ._losses import read_mask, row_losses
from ._ordinal import (
    concordance_index,
    mean_absolute_rank_error,
    quadratic_kappa,
    ranked_probability_score,
)
from ._selective import augrc, aurc, coverage_at_risk, risk_at_coverage


def _reject_cost(
    y_true: VectorLike,
    y_pred: VectorLike,
    rejected: VectorLike,
    *,
    cost: float,
    costs: Costs | None = None,
    loss: str = "zero_one",
    tolerance: int = 0,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the mean loss when each rejected row costs ``cost`` (Chow's risk)."""
    check_number("cost", cost, 0)
    if costs is not None:
        how: dict[str, Any] = {"rejected": rejected, "order": order, "sample_weight": sample_weight}
        return mean_cost(y_true, y_pred, costs=costs, review_cost=cost, **how)
    losses, weights = row_losses(y_true, y_pred, sample_weight, loss, tolerance, order)
    return float(np.average(np.where(read_mask(rejected), cost, losses), weights=weights))


def _coverage(_: VectorLike, __: VectorLike, rejected: VectorLike, **options: Any) -> float:
    return coverage_score(rejected, sample_weight=options.get("sample_weight"))


def _c_index(y_true: VectorLike, proba: Array, *, order: Array, **options: Any) -> float:
    """Return the C-index of the expected rank."""
    # Summed row by row, so that equal rows stay tied; a matrix product need not keep them so.
    return concordance_index(y_true, (proba * order.argsort()).sum(axis=1), order=order, **options)


class _Kind(NamedTuple):
    """A metric, the model's outputs that it takes, and its options besides ``order``."""

    metric: Callable[..., float]
    reads: Callable[[Estimator, TableLike], Sequence[Array]]
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


def _labels(model: Estimator, X: TableLike) -> Sequence[Array]:
    return [predict_labels(model, X)]


def _proba(model: Estimator, X: TableLike) -> Sequence[Array]:
    return [predict_proba(model, X)]


def _ranking(model: Estimator, X: TableLike) -> Sequence[Array]:
    outputs = predict_outputs(model, X, threshold=0)
    return outputs.labels, outputs.confidence


_LOSS = "loss", "tolerance"
_KINDS = {
    "neg_mae": _Kind(mean_absolute_rank_error, _labels),
    "neg_macro_mae": _Kind(partial(mean_absolute_rank_error, average="macro"), _labels),
    "qwk": _Kind(quadratic_kappa, _labels),
    "neg_rps": _Kind(ranked_probability_score, _proba),
    "c_index": _Kind(_c_index, _proba),
    "neg_cost": _Kind(mean_cost, _labels, ("costs",)),
    "neg_aurc": _Kind(aurc, _ranking, (), _LOSS),
    "neg_augrc": _Kind(augrc, _ranking, (), _LOSS),
    "neg_risk_at_coverage": _Kind(risk_at_coverage, _ranking, ("coverage",), _LOSS),
    "coverage_at_risk": _Kind(coverage_at_risk, _ranking, ("risk",), _LOSS),
    "neg_reject_cost": _Kind(_reject_cost, predict_with_reject, ("cost",), (*_LOSS, "costs")),
    "coverage": _Kind(_coverage, predict_with_reject),
    "neg_selective_risk": _Kind(selective_risk, predict_with_reject, (), (*_LOSS, "label")),
    "neg_miss_rate": _Kind(miss_rate, predict_with_reject, ("label",), ("tolerance",)),
}


class Scorer:
    """A callable ``scorer(model, X, y, sample_weight=None)``; see :func:`get_scorer`.

    Parameters
    ----------
    name : str
        The scorer's name.
    **options : dict
        Its options.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import get_scorer
    >>> get_scorer("coverage_at_risk", risk=0.02)
    get_scorer('coverage_at_risk', risk=0.02)
    """

    def __init__(self, name: str, **options: Any) -> None:
        check_option("name", name, _KINDS)
        kind = _KINDS[name]
        allowed = [*kind.required, "order", *kind.optional]
        if not set(kind.required) <= set(options) <= set(allowed):
            needs = "".join(f" and needs {option}=" for option in kind.required)
            raise ValueError(
                f"The scorer {name!r} takes the options {allowed}{needs}; got {options}."
            )
        # A search would turn a bad option into NaN scores, so try it now.
        if "costs" in options:
            _check_costs(options)
        if kind.reads not in (_labels, _proba):
            tried = {name: options[name] for name in options.keys() - {"order", "costs"}}
            if "label" in tried:
                tried["label"] = 0  # that of the one row below
            kind.metric([0], [0], [0], **tried)
        self.name, self.options = name, options
        self._weight_request: bool | str | None = True

    @property
    def __name__(self) -> str:
        # skorch's scoring callbacks record the score under this name.
        return self.name

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"get_scorer({self.name!r}{options})"

    def __call__(
        self,
        estimator: Estimator,
        X: TableLike,
        y_true: VectorLike,
        sample_weight: VectorLike | None = None,
    ) -> float:
        """Score a fitted model; higher is better."""
        kind, options = _KINDS[self.name], dict(self.options)
        check_pairing(X, y_true, sample_weight)
        y_true, sample_weight, *outputs = gather(y_true, sample_weight, *kind.reads(estimator, X))
        needs_ranks = options.get("tolerance") or options.get("loss") == "absolute"
        if "costs" in options:
            options["order"] = _cost_axes(estimator, y_true, options)
        elif kind.reads in (_labels, _proba) or needs_ranks:
            options["order"] = model_order(estimator, y_true, options.get("order"))
        if kind.reads is _proba:
            outputs = [spread_proba(outputs[0], estimator.classes_, np.sort(options["order"]))]
        value = kind.metric(y_true, *outputs, sample_weight=sample_weight, **options)
        return -value if self.name.startswith("neg_") else value

    def _accept_sample_weight(self) -> bool:
        # Without metadata routing, a multi-metric search asks every scorer this.
        return True

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Choose the weights under metadata routing. They are requested by default.

        Parameters
        ----------
        sample_weight : bool, str or None
            As for scikit-learn's scorers.

        Returns
        -------
        self
            The scorer.
        """
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Describe the metadata that the scorer takes.

        Returns
        -------
        MetadataRequest
            The request for ``sample_weight``.
        """
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request


def _check_costs(options: dict[str, Any]) -> None:
    if options.keys() & {"loss", "tolerance"}:
        raise ValueError("costs gives the loss of every error, so leave loss and tolerance out.")
    costs = options["costs"]
    count = len(costs) if hasattr(costs, "__len__") else 0
    read_costs(costs, costs.index.to_numpy() if hasattr(costs, "loc") else np.arange(count))


def _cost_axes(model: Estimator, y: VectorLike, options: dict[str, Any]) -> Any:
    """Return the labels along the axes of ``costs``, or None for a frame, which names them.

    An array follows the same labels as the estimators' own parameter ``costs``.
    """
    if options.get("order") is None and hasattr(options["costs"], "loc"):
        return None
    unordered = is_ours(final_estimator(model)) and fitted_order(model) is None
    if options.get("order") is None and unordered:
        return distinct(np.concatenate([model.classes_, distinct(read_labels(y)[0])]))
    return model_order(model, y, options.get("order"))


def get_scorer(name: str, **options: Any) -> Scorer:
    """Return a scorer for ``scoring=``. Higher scores are better.

    ========================== ======================================================
    ``"neg_mae"``              :func:`mean_absolute_rank_error`
    ``"neg_macro_mae"``        the same, with ``average="macro"``
    ``"qwk"``                  :func:`quadratic_kappa`
    ``"neg_rps"``              :func:`ranked_probability_score`
    ``"c_index"``              :func:`concordance_index` of the expected rank
    ``"neg_cost"``             :func:`mean_cost`; needs ``costs=``
    ``"neg_aurc"``             :func:`aurc`
    ``"neg_augrc"``            :func:`augrc`
    ``"neg_risk_at_coverage"`` :func:`risk_at_coverage`; needs ``coverage=``
    ``"coverage_at_risk"``     :func:`coverage_at_risk`; needs ``risk=``
    ``"neg_reject_cost"``      the mean loss when a rejected row costs ``cost=``
    ``"coverage"``             :func:`coverage_score`
    ``"neg_selective_risk"``   :func:`selective_risk`; takes ``label=``
    ``"neg_miss_rate"``        :func:`miss_rate`; needs ``label=``
    ========================== ======================================================

    The last four score the model's own decisions, and so depend on its thresholds.

    Parameters
    ----------
    name : str
        One of the names above.
    **options : dict
        What the table names. All take ``order``, for a model that does not know it, and
        ``loss`` and ``tolerance`` if their metric does. ``"neg_reject_cost"`` takes those
        two, or ``costs`` in their place.

    Returns
    -------
    Scorer
        It reaches through pipelines, searches and wrappers, takes weights, and pickles.
        A ``reject_label`` does not change it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_ordinal import LinearAbstainingClassifier
    >>> from sklearn_ordinal.metrics import get_scorer
    >>> search = GridSearchCV(
    ...     LinearAbstainingClassifier(),
    ...     {"threshold": [0.0, 1.0]},
    ...     scoring=get_scorer("neg_reject_cost", cost=0.3),
    ... )
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'threshold': 0.0}
    """
    return Scorer(name, **options)
