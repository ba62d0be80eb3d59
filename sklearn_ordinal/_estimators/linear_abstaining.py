"""The linear estimator of unordered labels that learns to abstain."""

from typing import Literal

from sklearn.utils import Tags

from .._linear.fit_gambler import fit_gambler
from .._loss.gambler import Gambler
from .._models.kelly import resolve_payoff
from .._models.linear import LinearGamblerModel
from .._optimize.objective import Controls
from .._utils.checks import check_number
from .._utils.types import Array, ClassWeight, Columns, Costs
from .abstaining import GamblingMixin
from .base import Recorded
from .linear import LinearClassifier, Training


class LinearAbstainingClassifier(GamblingMixin, LinearClassifier[LinearGamblerModel]):
    """A linear classifier that learns when to abstain, by the Deep Gamblers loss.

    A softmax over ``n_classes + 1`` linear scores gives bets ``b`` and a reservation
    ``r``. Starting from the logistic fit, it minimises the weighted mean of
    ``-log(payoff * b_y + r) - likelihood_weight * log(b_y / (1 - r))``, divided by
    ``1 + likelihood_weight``, plus ``alpha / 2 * |coef_ * sd(X)|^2``.

    Parameters
    ----------
    payoff : float or "auto", default="auto"
        What a right bet pays: above 1, and at most the number of classes. A lower
        payoff reserves more. "auto" is ``(1 + n_classes) / 2``.
    likelihood_weight : float, default=1.0
        The weight of the plain likelihood; 0 is the paper's loss.
    alpha : float or "auto", default="auto"
        The ridge penalty. It acts on standardised coefficients, so that the columns' units do not
        matter. "auto" chooses it by empirical Bayes on the training rows. It then scales each
        column by a typical change in it, which is 1 for an indicator, in place of ``sd(X)``.
    confidence : {"kelly", "probability", "reservation", "cost"}, default="kelly"
        ``max(b) + r / payoff``, the top probability, or ``1 - r``.
        "cost" is one minus the expected cost divided by the largest entry of ``costs``.
    costs : array-like or pandas.DataFrame of shape (n_classes, n_classes), default=None
        The cost of each prediction (column) for each true label (row), in the order of
        ``classes_`` or by a frame's labels. ``predict`` then takes the label of least expected
        cost. It can be set after fitting.
    threshold : float in [0, 1] or "auto", default="auto"
        ``predict_with_reject`` rejects rows less confident than this, and unfamiliar ones.
        "auto" is ``1 / payoff`` if the payoff is a number; otherwise 0.5, or 2/3 for two classes.
    categorical_features : "from_dtype", None or list of str, int or bool, default="from_dtype"
        Columns to read as categories, by name, position or mask, besides those of text.
        "from_dtype" takes the columns of a categorical dtype.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each label's rows.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        Whether ``sample_weight`` holds frequency weights (counts of repeated rows), or sampling
        weights, of which only the ratios matter. "auto" :ref:`infers that <weight-type>` from the
        data.
    tol : float, default=1e-10
        The scaled gradient to reach. L-BFGS resolves 1e-6; on up to 800 parameters,
        Newton's steps then go further.
    max_iter : int, default=1000
        The most iterations.
    warm_start : bool, default=False
        Continue from the previous fit, unless a rough fit from the usual start is better.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (n_classes + 1, n_coef)
        The scores' coefficients, the reservation's last.
    intercept_ : ndarray of shape (n_classes + 1,)
        The scores' intercepts; minus infinity for a class with no weight.
    payoff_ : float
        The payoff used.
    alpha_ : float
        The penalty used.
    weight_type_ : {"counts", "sampling", "unclear"}
        How ``sample_weight`` was read; "counts" without it.
    n_iter_ : int
        The solver's iterations.
    converged_ : bool
        Whether it met ``tol``.
    coef_names_ : ndarray of str of shape (n_coef,)
        A name for each coefficient: one for a number, one more if it had missing values, and
        one for each category but the first.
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
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_ordinal import LinearAbstainingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LinearAbstainingClassifier(threshold=0.9).fit(X, y)
    >>> labels, rejected = model.predict_with_reject(X)
    >>> bool((labels == y)[~rejected].mean() > (labels == y).mean())
    True
    """

    alpha: float | Literal["auto"]
    alpha_ = Recorded("alpha")
    _fills = True

    def __init__(
        self,
        *,
        payoff: float | Literal["auto"] = "auto",
        likelihood_weight: float = 1.0,
        alpha: float | Literal["auto"] = "auto",
        confidence: str = "kelly",
        costs: Costs | None = None,
        threshold: float | str = "auto",
        categorical_features: Columns | None = "from_dtype",
        class_weight: ClassWeight | None = None,
        weight_type: str = "auto",
        tol: float = 1e-10,
        max_iter: int = 1000,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.payoff = payoff
        self.likelihood_weight = likelihood_weight
        self.alpha = alpha
        self.confidence = confidence
        self.costs = costs
        self.threshold = threshold
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.weight_type = weight_type
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, 0, word="auto")
        check_number("likelihood_weight", self.likelihood_weight, 0)

    def _solve(
        self, training: Training, controls: Controls, warm: LinearGamblerModel | None
    ) -> tuple[LinearGamblerModel, Array | None]:
        payoff = resolve_payoff(self.payoff, len(training.target.totals))
        gambler = Gambler(payoff, float(self.likelihood_weight))
        return fit_gambler(*training, gambler, alpha=self.alpha, controls=controls, warm=warm)
