"""The net for unordered labels that learns to abstain."""

from collections.abc import Callable, Mapping, Sequence

from .._models.network import SoftmaxOutputs
from .._utils.types import Array, ClassWeight, Columns, Costs, Seed
from .abstaining import GamblingMixin
from .neural import NeuralClassifier


class AbstainingClassifier(GamblingMixin, NeuralClassifier):
    """An ensemble of nets that learns when to abstain, by the Deep Gamblers loss.

    A softmax over ``n_classes + 1`` outputs gives bets ``b`` and a reservation ``r``.
    The loss is ``-log(payoff * b_y + r) - likelihood_weight * log(b_y / (1 - r))``.
    The members' bets are averaged.

    It takes a raw table, and needs no tuning. Most uses need only the first five parameters.

    Parameters
    ----------
    payoff : float or "auto", default="auto"
        What a right bet pays: above 1, and at most the number of classes. A lower
        payoff reserves more. "auto" is ``(1 + n_classes) / 2``.
    threshold : float in [0, 1] or "auto", default="auto"
        ``predict_with_reject`` rejects rows less confident than this, and unfamiliar ones.
        "auto" is ``1 / payoff`` if the payoff is a number; otherwise 0.5, or 2/3 for two classes.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each label's rows.
    n_members : int, default=5
        The size of the ensemble. Fewer are quicker, and more predict a little better.
    max_epochs : int or "auto", default="auto"
        The most passes over the rows. "auto" is 18 (24 with your own ``module``, ``optimizer``
        or ``batch_size``), rising to 100 for small tables and falling to 8 for huge ones. It also
        anneals the learning rate, and stops once progress is slow; see :doc:`/nets`.

    Other Parameters
    ----------------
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
        net abstains on unfamiliar rows. 0 is off. "auto" is 0.3, or 0 with a ``module``.
    confidence : {"probability", "kelly", "reservation", "cost"}, default="probability"
        The top probability, ``max(b) + r / payoff``, or ``1 - r``.
        "cost" is one minus the expected cost divided by the largest entry of ``costs``.
    costs : array-like or pandas.DataFrame of shape (n_classes, n_classes), default=None
        The cost of each prediction (column) for each true label (row), in the order of
        ``classes_`` or by a frame's labels. ``predict`` then takes the label of least expected
        cost. It can be set after fitting.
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
    categorical_features : "from_dtype", None or columns, default="from_dtype"
        Columns to read as categories, by name, position or mask, besides those of strings.
        "from_dtype" takes the columns of a categorical dtype.
    text_features : "auto", None or columns, default="auto"
        Columns to read as words. "auto" takes the strings that have several words and seldom
        repeat, unless there is a ``module``. See :doc:`/tables`.
    warm_start : bool, default=False
        Let ``fit`` continue from the current weights.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the held-out rows, the batches and dropout.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    payoff_ : float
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
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_ordinal import AbstainingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AbstainingClassifier(random_state=0).fit(X, y)
    >>> model.predict_with_reject(X[:1], threshold=0.8).filled(-1)
    array([0])
    """

    def __init__(
        self,
        *,
        payoff: float | str = "auto",
        likelihood_weight: float = 1.0,
        warmup_epochs: int = 1,
        hard_mining: float = 0.0,
        decoy_weight: float | str = "auto",
        confidence: str = "probability",
        costs: Costs | None = None,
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
        self.payoff = payoff
        self.likelihood_weight = likelihood_weight
        self.warmup_epochs = warmup_epochs
        self.hard_mining = hard_mining
        self.decoy_weight = decoy_weight
        self.confidence = confidence
        self.costs = costs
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

    def _head(self, totals: Array) -> tuple[SoftmaxOutputs, None]:
        return SoftmaxOutputs(len(totals)), None
