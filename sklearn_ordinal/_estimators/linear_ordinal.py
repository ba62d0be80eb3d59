"""The linear cumulative-link estimator."""

from collections.abc import Mapping
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.columns import find_columns
from .._data.encoding import Encoding
from .._data.monotonic import read_monotonic
from .._data.rows import Block, Rows
from .._linear.fit_ordinal import fit_ordinal
from .._loss.cutpoints import Structure
from .._loss.links import LINKS
from .._models.effects import Specification
from .._models.linear import LinearOrdinalModel
from .._optimize.objective import Controls
from .._selective.decisions.kappa import moment_sums
from .._selective.decisions.readout import Readout, Settings
from .._utils.blocks import dense, stack_blocks
from .._utils.checks import check_number, check_option
from .._utils.messages import listing
from .._utils.types import Array, ClassWeight, Columns, Costs, Matrix, Order, VectorLike
from ..inference import Summary, summary
from ..inference._fit.covariance import covariance
from .base import Recorded
from .linear import LinearClassifier, Training
from .ordinal import OrdinalMixin

Record = TypeVar("Record", bound=LinearOrdinalModel)


class LinearCumulative(OrdinalMixin, LinearClassifier[Record]):
    """What the linear and the mixed cumulative-link estimators share."""

    alpha: float
    cutpoints: str | VectorLike
    link: str
    offset: str | int | None

    aliased_ = Recorded("aliased")
    standard_errors_ = Recorded("standard_errors")
    log_likelihood_ = Recorded("log_likelihood")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # One direction cannot separate the unordered blobs of scikit-learn's checks.
        tags.classifier_tags.poor_score = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, 0)
        check_option("link", self.link, LINKS)

    def _specification(self, encoding: Encoding, n_levels: int) -> Specification:
        link, structure, none = LINKS[self.link], Structure(self.cutpoints, n_levels), np.arange(0)
        offset = None if self.offset is None else self._offset_column(encoding)
        return Specification(link, structure, encoding.design_width, none, none, offset=offset)

    def _offset_column(self, encoding: Encoding) -> int | None:
        found = find_columns(
            "offset", self.offset, encoding.row_shape[0], encoding.names, words=[None]
        )
        if len(found) > 1 or any(encoding.special.get(j, "boolean") != "boolean" for j in found):
            raise ValueError(
                f"offset must be one column of numbers, which names no groups; got "
                f"{self.offset!r}. Add several offsets up, or convert the column to numbers."
            )
        return int(encoding.design_columns(found)[0]) if found else None

    @property
    def covariance_(self) -> Array:
        """The covariance of the fixed estimates, in the order of the rows of `summary`.

        That is: cutpoints, ``coef_``, each nominal feature's effects, ``scale_coef_``, and
        with ``learn_scale`` the logarithm of ``scale_``.
        Rows and columns are NaN for what was not estimated. It is built when read.
        """
        check_is_fitted(self)
        return covariance(self._model)

    def summary(self, *, level: float = 0.95, covariance: ArrayLike | None = None) -> Summary:
        """Return the estimates with their standard errors, tests and intervals.

        For a model inside a Pipeline, :func:`sklearn_ordinal.inference.summary` finds
        the features' names.

        Parameters
        ----------
        level : float in (0, 1), default=0.95
            The confidence level.
        covariance : array-like, default=None
            Replaces ``covariance_``; see
            :func:`sklearn_ordinal.inference.robust_covariance`.

        Returns
        -------
        sklearn_ordinal.inference.Summary
            A table that prints, renders in a notebook, and has ``to_frame()``.
        """
        return summary(self, level=level, covariance=covariance)


class LinearOrdinalLogitClassifier(LinearCumulative[LinearOrdinalModel]):
    """Linear cumulative-link regression for ordered labels.

    The model is ``P(y <= order_[k] | x) = F(cutpoints_[k] - x @ coef_)``, so a positive
    coefficient moves toward higher labels, as in R's ``clm`` and ``polr``. It minimises
    the weighted mean of the negative log-likelihood, plus
    ``alpha * ((1 - l1_ratio) / 2 * |coef_|_2^2 + l1_ratio * |coef_|_1)``.

    Parameters
    ----------
    order : array-like, default=None
        The labels from lowest to highest. None takes the order of an ordered
        Categorical or Enum, or of numbers. Pass it for words: see :doc:`/labels`.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"
        The noise's distribution function F.
    cutpoints : {"flexible", "equidistant", "symmetric"} or array-like, default="flexible"
        The cutpoints' structure. An increasing array is held fixed, and an intercept
        is then learnt.
    nominal_features : list of str, int or bool, or "all", default=None
        Columns whose effect differs at each cutpoint (partial proportional odds).
    scale_features : list of str, int or bool, or "all", default=None
        Columns that also change the noise's scale, to ``exp(x @ scale_coef_)``.
    learn_scale : bool, default=False
        With fixed cutpoints, also estimate the noise's scale, in the cutpoints' units.
        This is interval regression, as by R's ``survreg``.
    offset : str or int, default=None
        A column of X whose coefficient is held at 1, as by R's ``offset()``. It keeps its
        place in ``coef_``, and predictions need it too.
    monotonic_cst : array-like of int or dict, default=None
        1, -1 or 0 for each column, or a dict from column names to those. With 1, no
        ``P(y <= order_[k])`` rises with the column; with -1 none falls. A constrained
        column can be neither categorical nor among ``scale_features``.
    alpha : float, default=0.0
        The penalty's strength, on the coefficients in the units of X. Nominal and scale
        effects are penalised too.
    l1_ratio : float in [0, 1], default=0.0
        The lasso's share of the penalty.
    decision : {"mode", "median", "kappa"}, default="mode"
        Predict the likeliest label, the one with the least absolute rank error, or the one that
        aims at quadratic kappa. "kappa" must be set before ``fit``.
    confidence : {"probability", "distance", "cost"}, default="probability"
        The probability that the truth is within ``tolerance`` ranks of the prediction,
        or one minus the expected rank error divided by ``n_classes - 1``.
        "cost" is one minus the expected cost divided by the largest entry of ``costs``.
    costs : array-like or pandas.DataFrame of shape (n_classes, n_classes), default=None
        The cost of each prediction (column) for each true label (row), in the order of
        ``order_`` or by a frame's labels. ``predict`` then takes the label of least expected
        cost, whatever ``decision`` is. It can be set after fitting.
    tolerance : int, default=0
        The rank error that ``confidence="probability"`` counts as right.
    threshold : float in [0, 1] or "auto", default="auto"
        ``predict_with_reject`` rejects rows less confident than this, and unfamiliar ones.
        "auto" is 0.5, or 2/3 for two classes.
    categorical_features : "from_dtype", None or list of str, int or bool, default="from_dtype"
        Columns to read as categories, by name, position or mask, besides those of text.
        "from_dtype" takes the columns of a categorical dtype.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each label's rows.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        Whether ``sample_weight`` holds frequency weights (counts of repeated rows), or sampling
        weights, of which only the ratios matter. "auto" :ref:`infers that <weight-type>` from the
        data.
    solver : {"auto", "newton", "lbfgs"}, default="auto"
        "auto" is Newton's method up to 1,000 features. L-BFGS gives no standard errors,
        and takes no nominal or scale effects.
    tol : float, default=1e-4
        Newton's method takes one last step once its decrement is below this, which
        leaves an error near ``tol**2``. L-BFGS stops at a scaled gradient of a tenth
        of it.
    max_iter : int, default=500
        The most iterations.
    warm_start : bool, default=False
        Start from the previous fit, for instance along a path of ``alpha``. Where the
        likelihood can have several optima, the usual start is tried as well.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, which the columns of ``predict_proba`` follow.
    order_ : ndarray of shape (n_classes,)
        The labels from lowest to highest.
    cutpoints_ : ndarray of shape (n_classes - 1,)
        Increasing. A level that never occurs has an interval of no width.
    coef_ : ndarray of shape (n_coef,)
        Zero for nominal columns, and in an unpenalised fit for aliased ones.
    intercept_ : float
        Zero unless the cutpoints are fixed.
    nominal_features_, scale_features_ : ndarray of int
        The positions of those columns' coefficients in ``coef_``.
    nominal_coef_ : ndarray of shape (n_classes - 1, n_nominal)
        The nominal columns' effects at each cutpoint, with the sign of ``coef_``.
    scale_coef_ : ndarray of shape (n_scale,)
        The scale columns' effects on the logarithm of the noise's scale.
    scale_ : float
        The noise's scale where the scale features are 0; 1 without ``learn_scale``.
    aliased_ : ndarray of bool of shape (n_coef,)
        Columns that are linear combinations of a constant and earlier columns. L-BFGS does not look
        for them.
    standard_errors_ : ndarray of shape (n_coef,)
        Those of ``coef_``; NaN where a coefficient was not estimated, sits on a bound, or
        diverges under separation. Design-based with sampling weights, and refused if
        ``weight_type_`` is "unclear".
    log_likelihood_ : float
        Weighted, and without the penalty. Sampling weights are first rescaled to sum to their
        effective sample size.
    weight_type_ : {"counts", "sampling", "unclear"}
        How ``sample_weight`` was read; "counts" without it.
    n_iter_ : int
        The solver's iterations.
    converged_ : bool
        Whether it met ``tol``.
    coef_names_ : ndarray of str of shape (n_coef,)
        A name for each coefficient: one for a number, and one for each category but the first.
    threshold_ : float
        The threshold used.
    categories_ : dict
        The values of each categorical column, by its name or, in an array, its position.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> X = [[0], [1], [2], [3], [4], [5], [6], [7], [8]]
    >>> y = ["low", "low", "mid", "low", "mid", "high", "mid", "high", "high"]
    >>> model = LinearOrdinalLogitClassifier(order=["low", "mid", "high"]).fit(X, y)
    >>> model.predict([[0], [4], [8]]).tolist()
    ['low', 'mid', 'high']
    """

    nominal_features_ = Recorded("nominal_features")
    nominal_coef_ = Recorded("nominal_coef", signed=True)
    scale_features_ = Recorded("scale_features")
    scale_coef_ = Recorded("scale_coef")
    scale_ = Recorded("scale")

    def __init__(
        self,
        *,
        order: Order | None = None,
        link: str = "logit",
        cutpoints: str | VectorLike = "flexible",
        nominal_features: Columns | None = None,
        scale_features: Columns | None = None,
        learn_scale: bool = False,
        offset: str | int | None = None,
        monotonic_cst: VectorLike | Mapping[str, int] | None = None,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        decision: str = "mode",
        confidence: str = "probability",
        costs: Costs | None = None,
        tolerance: int = 0,
        threshold: float | str = "auto",
        categorical_features: Columns | None = "from_dtype",
        class_weight: ClassWeight | None = None,
        weight_type: str = "auto",
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.order = order
        self.link = link
        self.cutpoints = cutpoints
        self.nominal_features = nominal_features
        self.scale_features = scale_features
        self.learn_scale = learn_scale
        self.offset = offset
        self.monotonic_cst = monotonic_cst
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.decision = decision
        self.confidence = confidence
        self.costs = costs
        self.tolerance = tolerance
        self.threshold = threshold
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.weight_type = weight_type
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("learn_scale", self.learn_scale, (False, True))
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_option("solver", self.solver, ("auto", "newton", "lbfgs"))

    def _specification(self, encoding: Encoding, n_levels: int) -> Specification:
        def design_columns(name: str) -> Array:
            if getattr(self, name) is None:
                return np.arange(0)
            columns = getattr(self, name), encoding.row_shape[0], encoding.names
            return encoding.design_columns(find_columns(name, *columns, words=(None, "all")))

        spec = super()._specification(encoding, n_levels)
        spec = spec._replace(
            nominal=design_columns("nominal_features"),
            scale=design_columns("scale_features"),
            learn_scale=bool(self.learn_scale),
        )
        if isinstance(self.nominal_features, str) and self.nominal_features == "all":
            spec = spec._replace(nominal=spec.nominal[spec.nominal != spec.offset])
        if spec.offset is not None and spec.offset in spec.nominal:
            raise ValueError(
                f"The offset {self.offset!r} has a coefficient of 1 at every cutpoint. Drop it "
                "from nominal_features."
            )
        if spec.structure.fixed and len(spec.nominal):
            raise ValueError(
                "nominal_features move the cutpoints, so those cannot be fixed. Drop "
                "one of the two parameters."
            )
        if spec.learn_scale and not (spec.structure.fixed and n_levels > 2):
            raise ValueError(
                "learn_scale needs at least two fixed cutpoints, whose distance gives the "
                f"noise a unit; got cutpoints={self.cutpoints!r}. Pass the boundaries between "
                "the levels as cutpoints, or set learn_scale=False."
            )
        return spec

    def _signs(self, encoding: Encoding, spec: Specification) -> Array | None:
        """Return the sign that each design column's effects must have, if any must."""
        factors = encoding.kinds == "category"
        signs = read_monotonic(self.monotonic_cst, len(factors), encoding.names, factors)
        signs = signs[encoding.design_sources]

        def refuse(columns: Array, reason: str) -> None:
            if len(at := columns[signs[columns] != 0]):
                named = listing([encoding.name(j) for j in encoding.design_sources[at]])
                raise ValueError(f"monotonic_cst constrains the columns {named}, {reason}")

        refuse(
            spec.scale,
            "which are also scale_features. A wider noise raises P(y <= k) at low cutpoints "
            "and lowers it at high ones, so no such effect is monotone. Drop them from either.",
        )
        if not spec.structure.flexible:
            refuse(
                spec.nominal, "which are also nominal_features. That needs cutpoints='flexible'."
            )
        return signs if signs.any() else None

    def _solve(
        self, training: Training, controls: Controls, warm: LinearOrdinalModel | None
    ) -> tuple[LinearOrdinalModel, Array | None]:
        rows, encoding, target, weight_type = training
        spec = self._specification(encoding, len(target.totals))
        return fit_ordinal(
            rows,
            encoding,
            target,
            spec,
            weight_type=weight_type,
            alpha=self.alpha,
            l1_ratio=self.l1_ratio,
            monotonic=None if self.monotonic_cst is None else self._signs(encoding, spec),
            solver=self.solver,
            controls=controls,
            warm=warm,
        )

    def _rank_sums(self, rows: Rows) -> Array:
        return rows.mean(partial(_block_rank_sums, self._model, rows.centre))


def _block_rank_sums(model: LinearOrdinalModel, centre: Array, block: Block) -> Array:
    """Return `moment_sums` for centred rows of the design, which may be on a Dask worker."""

    def mean_ranks(X: Matrix) -> list[Array]:
        distribution = model.given_design(dense(X) + centre if centre.any() else X)
        return [Readout(model.target, distribution, Settings("probability")).mean_rank()]

    row_size = len(centre) * bool(centre.any()) + 4 * len(model.cutpoints)
    return moment_sums(stack_blocks(mean_ranks, block.X, row_size)[0], block.weights)
