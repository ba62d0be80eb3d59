"""The warnings that this package adds to scikit-learn's."""

__all__ = [
    "CertificationWarning",
    "CrossingWarning",
    "FeatureWarning",
    "LabelOrderWarning",
    "LabelWarning",
    "SeparationWarning",
]


class LabelWarning(UserWarning):
    """The labels can be used, but may not be the ones that were meant.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_ordinal.exceptions import LabelWarning
    >>> warnings.simplefilter("error", LabelWarning)
    """


class LabelOrderWarning(LabelWarning):
    """The order of the labels had to be guessed.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_ordinal.exceptions import LabelOrderWarning
    >>> warnings.simplefilter("error", LabelOrderWarning)
    """


class FeatureWarning(UserWarning):
    """A column can be used, but may not mean what was intended.

    It looks like an ID or like dates, or it has a category that ``fit`` did not see.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_ordinal.exceptions import FeatureWarning
    >>> warnings.simplefilter("error", FeatureWarning)
    """


class SeparationWarning(UserWarning):
    """The likelihood has no finite maximum, so a small penalty was added.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_ordinal.exceptions import SeparationWarning
    >>> warnings.simplefilter("error", SeparationWarning)
    """


class CrossingWarning(UserWarning):
    """Nominal effects put some rows' cutpoints out of order.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_ordinal.exceptions import CrossingWarning
    >>> warnings.simplefilter("error", CrossingWarning)
    """


class CertificationWarning(UserWarning):
    """The held-out rows cannot support the promise that was asked for.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_ordinal.exceptions import CertificationWarning
    >>> warnings.simplefilter("error", CertificationWarning)
    """
