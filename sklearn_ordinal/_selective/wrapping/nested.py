"""Finding the estimator inside pipelines, searches, frozen models and our wrappers."""

from collections.abc import Callable, Iterator
from functools import cache

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from ..._data.encoding import Encoding
from ..._data.features import as_given
from ..._utils.types import Array, Estimator, TableLike, Unseen
from ..decisions.outputs import Outputs

_PREDICTING = "predict", "predict_proba", "predict_confidence", "predict_with_reject"


class OwnClassifier:
    """The base of this package's classifiers and wrappers, which give `Outputs` in one pass."""

    _outputs: Callable[..., Outputs]


class Wrapper(OwnClassifier):
    """A meta-estimator of this package, which hands its X unchanged to ``estimator_``.

    One that cross-fits or imputes has ``estimators_`` instead. Unwrapping stops there, since it has
    no single estimator.
    """

    estimator_: Estimator
    _labels: Callable[[TableLike], Array]


def is_ours(estimator: Estimator) -> bool:
    """Tell whether this is one of our classifiers or wrappers, or a subclass of one."""
    return isinstance(estimator, OwnClassifier)


def is_own_model(estimator: Estimator) -> bool:
    """Tell whether this is one of our linear models or nets, as opposed to a wrapper."""
    return is_ours(estimator) and not isinstance(estimator, Wrapper)


def is_imputation(estimator: Estimator) -> bool:
    """Tell whether this is a `MultipleImputationClassifier`, which a higher layer defines."""
    return isinstance(estimator, Wrapper) and hasattr(estimator, "impute")


def is_formula(step: Estimator) -> bool:
    """Tell whether this is a `Formula`, which a higher layer defines."""
    return hasattr(step, "_evaluate_formula")


def is_native(estimator: Estimator, *methods: str) -> bool:
    """Tell whether this is one of ours, and no subclass overrides these methods.

    By default they are the methods that predict. An override must be called, and with the user's X.
    """
    kind: type = type(estimator)
    return is_ours(estimator) and _inherits(kind, methods or _PREDICTING)


@cache
def _inherits(kind: type, methods: tuple[str, ...]) -> bool:
    found = [getattr(kind, name).__module__ for name in methods if hasattr(kind, name)]
    return all(name.startswith("sklearn_ordinal.") for name in found)


def folds_of(estimator: Estimator) -> list[Estimator]:
    """Return the models of a wrapper that cross-fits or imputes. Other estimators have none."""
    return vars(estimator).get("estimators_", []) if isinstance(estimator, Wrapper) else []


def _content(model: Estimator) -> Estimator:
    """Return the estimator to which a container delegates its predictions, or None."""
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, Pipeline):
        return model[-1]
    if "params" in getattr(model, "cv_results_", ()) and not hasattr(model, "best_estimator_"):
        raise ValueError("This search kept no model. Fit it with refit=True.")
    return getattr(model, "best_estimator_", None)


def layers(model: Estimator) -> Iterator[Estimator]:
    """Yield the model, then each estimator that it wraps, from the outside in."""
    while model is not None:
        yield model
        model = vars(model).get("estimator_") if isinstance(model, Wrapper) else _content(model)


def all_layers(model: Estimator) -> Iterator[Estimator]:
    """As `layers`, but on into each of a wrapper's ``estimators_``."""
    for layer in layers(model):
        yield layer
    for fold in folds_of(layer):
        yield from all_layers(fold)


def final_estimator(model: Estimator, having: str | None = None) -> Estimator:
    """Return the innermost estimator, or the outermost wrapper that has this attribute."""
    for layer in layers(model):
        if having and isinstance(layer, Wrapper) and hasattr(layer, having):
            break
    return layer


def outermost(model: Estimator) -> Estimator:
    """Return what decides for a model: its outermost `Wrapper`, or else its final estimator."""
    return final_estimator(model, "_outputs")


def refuse_folds(final: Estimator, lacking: str) -> None:
    """Raise if unwrapping has stopped at a wrapper of several models, where one is needed."""
    if folds_of(final):
        part = "imputation" if is_imputation(final) else "fold"
        raise TypeError(
            f"This {type(final).__name__} holds a model for each {part}, and so has no {lacking}. "
            "Use one of its estimators_, or fit the estimator on its own."
        )


def transformers(model: Estimator) -> list[Pipeline]:
    """Return the transformers between the model's input and its final estimator."""
    return [layer[:-1] for layer in layers(model) if isinstance(layer, Pipeline) and len(layer) > 1]


def _flatten(steps: list[tuple[str, Estimator]]) -> Iterator[Estimator]:
    """Yield a pipeline's steps, and in place of a nested or frozen pipeline its own."""
    for _, step in steps:
        step = step.estimator if isinstance(step, FrozenEstimator) else step
        # A subclass may have a ``transform`` of its own.
        yield from _flatten(step.steps) if type(step) is Pipeline else [step]


def unwrap(
    model: Estimator, X: TableLike, having: str | None = None, unseen: Unseen | None = None
) -> tuple[Estimator, TableLike]:
    """Return `final_estimator` of a fitted model, and X as it arrives there.

    A formula refuses a level that it has not seen, unless it can report it in ``unseen``.
    """
    check_is_fitted(model)
    final, sampler = final_estimator(model, having), None
    for layer in layers(model):
        if layer is final:
            break
        # One by one: a slice that ends in a stateless step would count as unfitted.
        for step in _flatten(layer.steps[:-1]) if isinstance(layer, Pipeline) else ():
            if hasattr(step, "fit_resample"):  # imbalanced-learn's act only in fitting
                sampler = step
            elif unseen is not None and is_formula(step):
                X = step._evaluate_formula(X, unseen)
            elif step not in (None, "passthrough"):
                X = step.transform(as_given(X))
    if sampler is not None and isinstance(final, Wrapper):
        raise ValueError(
            f"{type(sampler).__name__} resampled the rows on which {type(final).__name__} "
            "was calibrated, so its promise does not hold for new rows. Put the whole "
            f"Pipeline inside {type(final).__name__}."
        )
    return final, X


def last_step(estimator: Estimator) -> tuple[str, Estimator]:
    """Return the end of any pipelines, and its parameters' prefix.

    A pipeline with a resampler is returned whole, since its last step sees other rows.
    """
    steps = estimator.steps if isinstance(estimator, Pipeline) else []
    if not steps or any(hasattr(step, "fit_resample") for _, step in steps):
        return "", estimator
    prefix, last = last_step(steps[-1][1])
    return f"{steps[-1][0]}__{prefix}", last


def fit_parameter(estimator: Estimator, name: str) -> str | None:
    """Return how an estimator takes "groups", "sample_weight" or "train_only" with no routing."""
    prefix, last = last_step(estimator)
    if isinstance(last, FrozenEstimator | Pipeline):
        return None
    # The wrappers that calibrate take all three.
    if has_fit_parameter(last, name) or has_fit_parameter(last, "train_only"):
        return prefix + name
    from sklearn.calibration import CalibratedClassifierCV  # slow to import

    # A search keeps groups for its splitter and passes the rest on. Calibration passes on all.
    if isinstance(last, CalibratedClassifierCV) or (name != "groups" and learner(last) is not last):
        inner = last.estimator is not None and fit_parameter(last.estimator, name)
        return prefix + inner if inner else None
    return prefix + name if splits_by(last, name) else None


def splits_by(estimator: Estimator, name: str) -> bool:
    """Tell whether an estimator's ``cv`` is a splitter that needs this parameter."""
    return bool(get_routing_for_object(getattr(estimator, "cv", None)).consumes("split", [name]))


def learner(estimator: Estimator) -> Estimator:
    """Return the estimator that an unfitted Pipeline, search or imputation will fit to y."""
    if isinstance(estimator, Pipeline):
        return learner(estimator[-1])
    # Other packages' searches share no base class with scikit-learn's.
    search = {"estimator", "refit", "scoring"} <= getattr(estimator, "__dict__", {}).keys()
    return learner(estimator.estimator) if search or is_imputation(estimator) else estimator


def own_encoding(model: Estimator) -> Encoding | None:
    """Return how one of our estimators reads X, if it gets X as it comes."""
    final = final_estimator(model)
    return final._model.encoding if is_own_model(final) and not transformers(model) else None


def first_step(model: Estimator) -> Estimator:
    """Return the transformer or estimator that gets a fitted model's X as it comes."""
    ahead = transformers(model)
    return next(_flatten(ahead[0].steps)) if ahead else final_estimator(model)
