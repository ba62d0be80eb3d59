"""Surrogate residuals: draws of each row's latent noise, given its label."""

import numpy as np
from sklearn.utils.validation import check_consistent_length

from ..._data.features import refuse_dask
from ..._data.labels import positions, read_labels
from ..._data.pairing import check_pairing
from ..._linear.sandwich import class_weighted
from ..._loss.links import LINKS
from ..._utils.blocks import dense, row_blocks
from ..._utils.checks import check_seed
from ..._utils.types import Array, Estimator, Seed, TableLike, VectorLike
from .._fit.record import encode, linear_ordinal, modelled_labels


def surrogate_residuals(
    model: Estimator, X: TableLike, y: VectorLike, *, random_state: Seed = None
) -> Array:
    """Draw a continuous residual for each row (Liu and Zhang, 2018).

    A label tells between which two cutpoints the row's latent score plus its noise fell. The
    residual is a draw of the noise from that interval, in units of the row's scale. If the model
    is right, the residuals follow the link's distribution, whatever the features are.
    :class:`~sklearn_ordinal.plots.ResidualDisplay` plots them; see :doc:`/diagnostics`.

    Parameters
    ----------
    model : estimator
        A linear or mixed ordinal model, or a Pipeline, search or wrapper that ends in one.
        Random effects count as noise: each row is compared with the prediction for a new group.
    X, y : array-like
        Training rows, or others. If they have weights, each residual has the weight of its row.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws.

    Returns
    -------
    ndarray of shape (n_samples,)
        Positive where the label is higher than the model expects. Those beyond a tail
        probability of 2e-16 are capped there.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import surrogate_residuals
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 1))
    >>> y = np.digitize(X[:, 0] + rng.normal(size=5000), [-1, 0, 1])
    >>> model = LinearOrdinalLogitClassifier(link="probit").fit(X, y)
    >>> surrogate_residuals(model, X, y, random_state=0).std().round(1).item()
    1.0
    """
    fitted = linear_ordinal(model)
    if class_weighted(fitted.target):
        raise ValueError(
            "Class weights shift the probabilities away from the rows on purpose, so residuals "
            "would show that and not the model's fit. Fit without class_weight."
        )
    refuse_dask("surrogate_residuals", X=X, y=y)
    check_pairing(X, y)
    matrix = encode(model, X)
    codes = positions(read_labels(y)[0], modelled_labels(fitted), "the labels that fit saw")
    check_consistent_length(matrix, codes)
    # A new stream: the seed's own numbers may be those from which a simulation made X.
    rng = np.random.default_rng(check_seed(random_state).randint(2**31 - 1))
    shares, groups = rng.random(len(codes)), fitted.encoding.kinds == "group"
    for rows in row_blocks(len(codes), fitted.row_size + len(fitted.cutpoints)):
        # A known group's effect was fitted to these labels, and would absorb part of the noise.
        block = np.where(groups, -1, dense(matrix[rows])) if groups.any() else matrix[rows]
        with np.errstate(all="ignore"):
            cdf = np.pad(fitted.distribution(block).cdf(), [(0, 0), (1, 1)], constant_values=(0, 1))
        low, high = np.take_along_axis(cdf, codes[rows, None] + [0, 1], axis=1).T
        shares[rows] = low + shares[rows] * (high - low)
    tail = np.finfo(float).eps
    return LINKS[fitted.link].quantile(shares.clip(tail, 1 - tail))
