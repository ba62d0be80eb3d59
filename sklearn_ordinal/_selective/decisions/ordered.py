"""The predictions of ordinal estimators, through pipelines, searches and wrappers."""

import numpy as np

from ..._data.labels import level_values
from ..._utils.checks import check_number
from ..._utils.types import Array, Estimator, TableLike
from ..wrapping.nested import final_estimator, refuse_folds, unwrap
from .order import fitted_order, model_order, refuse_codes, spread_proba
from .predict import predict_proba


def predict_latent(model: Estimator, X: TableLike) -> Array:
    """Return the latent score of the ordinal estimator inside a model.

    Parameters
    ----------
    model : estimator
        A fitted ordinal estimator, in any nesting of ``Pipeline``, ``*SearchCV``,
        ``FrozenEstimator`` and this package's wrappers.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.

    Returns
    -------
    ndarray of shape (n_samples,)
        Higher scores go with higher labels.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier, predict_latent
    >>> model = make_pipeline(StandardScaler(), LinearOrdinalLogitClassifier())
    >>> model = model.fit([[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2])
    >>> predict_latent(model, [[0], [5]]) > 0
    array([False,  True])
    """
    final, X = unwrap(model, X)
    refuse_folds(final, "one latent score")
    if not hasattr(final, "predict_latent"):
        raise TypeError(
            f"{type(final).__name__} has no latent score. Use LinearOrdinalLogitClassifier "
            "or OrdinalLogitClassifier."
        )
    return final.predict_latent(X)


def predict_mean(model: Estimator, X: TableLike) -> Array:
    """Return a model's expected label, or its expected rank if the labels are not numbers.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV``,
        ``FrozenEstimator`` and this package's wrappers.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.

    Returns
    -------
    ndarray of shape (n_samples,)
        In the labels' units. Ranks are positions in the outermost ``order_``, from 0.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_ordinal import predict_mean
    >>> predict_mean(DummyClassifier().fit([[0]] * 4, [1, 2, 2, 10]), [[0]])
    array([3.75])
    """
    if _can_delegate(model, "predict_mean"):
        final, X = unwrap(model, X)
        return final.predict_mean(X)
    order, cdf = _accumulate(model, X)
    values = level_values(order)
    return values[-1] - cdf @ np.diff(values)


def predict_cumulative_proba(model: Estimator, X: TableLike) -> Array:
    """Return a model's probability of each label or a lower one.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV``,
        ``FrozenEstimator`` and this package's wrappers.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.

    Returns
    -------
    ndarray of shape (n_samples, n_classes - 1)
        Column k is ``P(y <= order_[k])``, by the outermost ``order_``. A model that has
        none is taken to rank its labels by their values.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_ordinal import predict_cumulative_proba
    >>> model = DummyClassifier().fit([[0]] * 4, [1, 2, 2, 3])
    >>> predict_cumulative_proba(model, [[0]])
    array([[0.25, 0.75]])
    """
    if _can_delegate(model, "predict_cumulative_proba"):
        final, X = unwrap(model, X)
        return final.predict_cumulative_proba(X)
    return _accumulate(model, X)[1]


def predict_interval(model: Estimator, X: TableLike, level: float = 0.9) -> Array:
    """Return a range of labels for each row.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV``,
        ``FrozenEstimator`` and this package's wrappers.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.
    level : float in (0, 1), default=0.9
        The coverage that the outermost :class:`ConformalOrdinalClassifier` guarantees.
        Without one, it is the model's own probability of the central range.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        The lowest and the highest label, both included.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_ordinal import predict_interval
    >>> model = DummyClassifier().fit([[0]] * 10, [1, 2, 2, 2, 2, 3, 3, 3, 3, 4])
    >>> predict_interval(model, [[0]], level=0.7)
    array([[2, 3]])
    """
    final = final_estimator(model, "predict_interval")
    is_conformal = final is not final_estimator(model)
    if is_conformal or _can_delegate(model, "predict_interval"):
        return final.predict_interval(unwrap(model, X, "predict_interval")[1], level)
    check_number("level", level, 0, 1, closed="neither")
    order, cdf = _accumulate(model, X)
    tails = (1 - level) / 2, (1 + level) / 2
    return order[np.column_stack([(cdf < tail).sum(axis=1) for tail in tails])]


def _can_delegate(model: Estimator, method: str) -> bool:
    """Tell whether the final estimator has the method, and knows all of the model's levels.

    A wrapper knows more levels if only its held-out rows had some.
    """
    final = final_estimator(model)
    return hasattr(final, method) and np.array_equal(fitted_order(final), fitted_order(model))  # type: ignore[arg-type]


def _accumulate(model: Estimator, X: TableLike) -> tuple[Array, Array]:
    """Return the levels from the lowest up, and the cumulative probabilities."""
    refuse_codes(model, "This result")
    proba = np.asarray(predict_proba(model, X), dtype=float)
    order = model_order(model, model.classes_)
    cdf = spread_proba(proba, model.classes_, order).cumsum(axis=1)[:, :-1]
    return order, np.minimum(cdf, 1)
