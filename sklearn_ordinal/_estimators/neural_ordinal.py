"""The cumulative-link net."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from sklearn.utils.metaestimators import available_if

from .._data.encoding import Encoding
from .._data.monotonic import read_monotonic
from .._loss.cutpoints import Structure, prior_shares
from .._loss.links import LINKS
from .._models.network import CumulativeOutputs
from .._selective.decisions.readout import Readout
from .._utils.checks import check_number, check_option
from .._utils.types import Array, ClassWeight, Columns, Costs, Order, Seed, TableLike, VectorLike
from .base import Recorded
from .neural import NeuralClassifier
from .ordinal import OrdinalMixin


def _gambles(estimator: "OrdinalLogitClassifier") -> bool:
    if getattr(estimator, "payoff_", estimator.payoff) is None:
        raise AttributeError("predict_bets needs a net that was fitted with a payoff.")
    return True


class OrdinalLogitClassifier(OrdinalMixin, NeuralClassifier):
    """An ensemble of nets with a cumulative link, for ordered labels.

    The model is ``P(y <= order_[k] | x) = F((cutpoints_[k] - latent(x)) / scale(x))``,
    fitted by maximum likelihood. Members share their cutpoints and are pooled into one
    latent score and one scale, so the formula holds exactly for the ensemble.

    It takes a raw table, and needs no tuning. Most uses need only the first five parameters.

    Parameters
    ----------
    order : array-like, default=None
        The labels from lowest to highest. None takes the order of an ordered
        Categorical or Enum, or of numbers. That of words is :doc:`learnt from the rows </labels>`.
    decision : {"mode", "median", "kappa"}, default="mode"
        Predict the likeliest label, the one with the least absolute rank error, or the one that
        aims at quadratic kappa. "kappa" must be set before ``fit``, and has no ``partial_fit``.
    monotonic_cst : array-like of int or dict, default=None
        1, -1 or 0 for each column, or a dict from column names to those. With 1, no
        ``P(y <= order_[k])`` rises with the column, for any row; with -1 none falls. It
        takes neither categorical columns nor a ``module``.
    n_members : int, default=5
        The size of the ensemble. Fewer are quicker, and more predict a little better.
    max_epochs : int or "auto", default="auto"
        The most passes over the rows. "auto" is 18 (24 with your own ``module``, ``optimizer``
        or ``batch_size``), rising to 100 for small tables and falling to 8 for huge ones. It also
        anneals the learning rate, and stops once progress is slow; see :doc:`/nets`.

    Other Parameters
    ----------------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"
        The noise's distribution function F.
    cutpoints : {"flexible", "equidistant", "symmetric"} or array-like, default="flexible"
        The cutpoints' structure. An increasing array is held fixed.
    cutpoint_init : "prior" or float, default="prior"
        Start from the labels' frequencies, or evenly spaced over this span.
    learn_scale : bool, default=True
        Give the net a second output for the noise's scale; otherwise that is 1.
    confidence : str, default="probability"
        "probability" is that of the truth being within ``tolerance`` ranks of the prediction.
        "distance" is one minus the expected rank error divided by ``n_classes - 1``. Given a
        payoff, "kelly" is ``max(b) + r / payoff`` and "reservation" is ``1 - r``. "cost" is one
        minus the expected cost divided by the largest entry of ``costs``.
    costs : array-like or pandas.DataFrame of shape (n_classes, n_classes), default=None
        The cost of each prediction (column) for each true label (row), in the order of
        ``order_`` or by a frame's labels. ``predict`` then takes the label of least expected
        cost, whatever ``decision`` is. It can be set after fitting.
    tolerance : int, default=0
        The rank error that ``confidence="probability"`` counts as right.
    payoff : float, "auto" or None, default=None
        Turns on the gambler's loss, with bets ``b = (1 - r) * P(y | x)``, which lets the
        net disregard wrong labels. The next four parameters act only with it. See
        :class:`AbstainingClassifier`.
    likelihood_weight : float, default=1.0
        The weight of the plain likelihood in the gambler's loss; 0 is the paper's.
    warmup_epochs : int, default=1
        The number of initial epochs that train on the plain likelihood alone. The last epoch always
        uses the gambler's loss.
    hard_mining : float, default=0.0
        The strength with which rows of high reservation are weighted up in each batch;
        0 is off.
    decoy_weight : float or "auto", default="auto"
        The weight of an auxiliary loss that separates synthetic rows from real ones, so that the
        net abstains on unfamiliar rows. 0 is off. "auto" is 0.3, or 0 with a ``module`` or
        ``monotonic_cst``.
    hidden_layer_sizes : tuple of int or "auto", default="auto"
        The widths of the ReLU layers. "auto" is (128, 64), or (64, 32) for two classes.
    embedding_size : int or "auto", default="auto"
        The number of periodic (cosine) features learnt for each column that has more than two
        values. "auto" is 8, or fewer so as to stay within 192 in all. Of over 96 such columns, only
        the 48 most associated with y get any.
    dropout : float in [0, 1) or "auto", default="auto"
        On the embeddings, and between hidden layers. "auto" is ``1000 / n_samples``, and
        at most 0.07.
    module : torch.nn.Module or class, default=None
        Maps a batch to features of shape (batch, n_hidden), and replaces the layers
        that the three parameters above describe. It is copied, never trained in place.
    module_params : dict, default=None
        Arguments for the module's constructor. ``module__name`` sets one in a search.
    scale_inputs : bool, default=True
        Scale the numbers by their quartiles and ranks, which bounds wild values. Turn it off
        for token numbers or a pretrained module.
    optimizer : callable, default=None
        A class from ``torch.optim``, or a ``functools.partial`` of one. None is Shampoo
        for the built-in hidden layers in ``fit``, and otherwise Adam.
    lr : float, default=0.01
        The learning rate.
    weight_decay : float, default=0.1
        Decoupled decay of the weight matrices, as in AdamW, under any optimizer.
    batch_size : int or "auto", default="auto"
        Rows for each member and step. "auto" grows with the table from 128 to 1024.
    early_stopping : bool, default=True
        Each member holds out other rows; their error picks the epoch and a calibrating
        temperature. Copies of a row are held out together.
    validation_fraction : float in (0, 1), default=0.1
        The share of rows that each member holds out.
    n_iter_no_change : int, default=20
        Stop after this many epochs without a lower held-out error. With
        ``max_epochs="auto"``, an epoch without progress counts fourfold, and one that clearly
        overfits eightfold. Where few rows err, it counts once at most unless it overfits.
        An epoch of at most 16 steps, as by default up to about 5,800 rows, counts half as much.
    callbacks : list of skorch callbacks, default=None
        They are copied for each fit; what they record goes to ``history_``.
    device : str, default="cpu"
        Where torch computes. Prediction falls back to the CPU if it is missing.
    threshold : float in [0, 1] or "auto", default="auto"
        ``predict_with_reject`` rejects rows less confident than this, and unfamiliar ones.
        "auto" is ``1 / payoff`` if the payoff is a number; otherwise 0.5, or 2/3 for two classes.
    categorical_features : "from_dtype", None or columns, default="from_dtype"
        Columns to read as categories, by name, position or mask, besides those of strings.
        "from_dtype" takes the columns of a categorical dtype.
    text_features : "auto", None or columns, default="auto"
        Columns to read as words. "auto" takes the strings that have several words and seldom
        repeat, unless there is a ``module``. See :doc:`/tables`.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each label's rows.
    warm_start : bool, default=False
        Let ``fit`` continue from the current weights.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the held-out rows, the batches and dropout.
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
    payoff_ : float or None
        The payoff used.
    history_ : list of dict
        Each epoch's ``train_loss``, ``valid_loss``, ``valid_error`` and duration.
    threshold_ : float
        The threshold used.
    categories_ : dict
        The values of each categorical column, by its name or, in an array, its position.
    text_features_ : list
        The columns that are read as words, named in the same way.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import OrdinalLogitClassifier
    >>> X = np.linspace(-3, 3, 300)[:, None]
    >>> y = np.digitize(np.abs(X[:, 0]), [1, 2]) + 1
    >>> OrdinalLogitClassifier(random_state=0).fit(X, y).predict([[-2.5], [0], [1.5]])
    array([3, 1, 2])
    """

    payoff_ = Recorded("payoff")

    def __init__(
        self,
        *,
        order: Order | None = None,
        link: str = "logit",
        cutpoints: str | Sequence[float] | Array = "flexible",
        cutpoint_init: float | str = "prior",
        learn_scale: bool = True,
        monotonic_cst: VectorLike | Mapping[str, int] | None = None,
        decision: str = "mode",
        confidence: str = "probability",
        costs: Costs | None = None,
        tolerance: int = 0,
        payoff: float | str | None = None,
        likelihood_weight: float = 1.0,
        warmup_epochs: int = 1,
        hard_mining: float = 0.0,
        decoy_weight: float | str = "auto",
        hidden_layer_sizes: int | Sequence[int] | str = "auto",
        embedding_size: int | str = "auto",
        dropout: float | str = "auto",
        n_members: int = 5,
        module: Callable[..., object] | None = None,
        module_params: Mapping[str, object] | None = None,
        scale_inputs: bool = True,
        optimizer: Callable[..., object] | None = None,
        lr: float = 0.01,
        weight_decay: float = 0.1,
        max_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 20,
        callbacks: Sequence[object] | None = None,
        device: object = "cpu",
        threshold: float | str = "auto",
        categorical_features: Columns | None = "from_dtype",
        text_features: Columns | None = "auto",
        class_weight: ClassWeight | None = None,
        warm_start: bool = False,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.order = order
        self.link = link
        self.cutpoints = cutpoints
        self.cutpoint_init = cutpoint_init
        self.learn_scale = learn_scale
        self.monotonic_cst = monotonic_cst
        self.decision = decision
        self.confidence = confidence
        self.costs = costs
        self.tolerance = tolerance
        self.payoff = payoff
        self.likelihood_weight = likelihood_weight
        self.warmup_epochs = warmup_epochs
        self.hard_mining = hard_mining
        self.decoy_weight = decoy_weight
        self.hidden_layer_sizes = hidden_layer_sizes
        self.embedding_size = embedding_size
        self.dropout = dropout
        self.n_members = n_members
        self.module = module
        self.module_params = module_params
        self.scale_inputs = scale_inputs
        self.optimizer = optimizer
        self.lr = lr
        self.weight_decay = weight_decay
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.callbacks = callbacks
        self.device = device
        self.threshold = threshold
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("link", self.link, LINKS)
        check_option("learn_scale", self.learn_scale, (False, True))
        check_number("cutpoint_init", self.cutpoint_init, 0, closed="neither", word="prior")

    def _head(self, totals: Array) -> tuple[CumulativeOutputs, Array]:
        structure = Structure(self.cutpoints, len(totals))
        start = LINKS[self.link].quantile(prior_shares(totals))
        origin, unit = 0.0, 1.0
        if structure.fixed:
            origin = float(structure.offset.mean())
            unit = float(np.ptp(structure.offset) / np.ptp(start)) if len(start) > 1 else 1.0
            # With a scale of 1, the noise sets the units of cutpoints that lie close together.
            unit = unit if self.learn_scale else max(unit, 1.0)
        if not isinstance(self.cutpoint_init, str):
            steps = np.linspace(0, self.cutpoint_init, len(start))
            start = steps - steps.mean()
        ties, offset = structure.ties, structure.offset
        learn_scale, gambles = bool(self.learn_scale), self.payoff is not None
        head = CumulativeOutputs(self.link, ties, offset, learn_scale, gambles, origin, unit)
        return head, structure.cutpoints(structure.nearest(origin + unit * start))

    def _signs(self, encoding: Encoding) -> Array:
        if self.monotonic_cst is None:
            return super()._signs(encoding)
        factors = np.isin(encoding.kinds, ("category", "text"))
        signs = read_monotonic(self.monotonic_cst, len(factors), encoding.names, factors)
        if signs.any() and self.module is not None:
            raise ValueError(
                "monotonic_cst cannot constrain your own module. Set module=None, or "
                "monotonic_cst=None."
            )
        return signs

    @available_if(_gambles)
    def predict_bets(self, X: TableLike) -> Array:
        """Return the bet on each label, and the share held back. This needs a payoff.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes + 1)
            Columns follow ``classes_``, with the reservation last; rows sum to 1.
        """
        return self._predict(X, Readout.bets)
