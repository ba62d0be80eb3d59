"""The ordinal head and the gambler's loss, for any torch training loop.

Classes run along the last axis, after any number of batch axes. Results have the
inputs' device, and their dtype but at least float32.
"""

from ._gambler import GamblersLoss, gambler_confidence, gambler_proba
from ._ordinal import OrdinalHead, ordinal_confidence, ordinal_median

__all__ = [
    "GamblersLoss",
    "OrdinalHead",
    "gambler_confidence",
    "gambler_proba",
    "ordinal_confidence",
    "ordinal_median",
]
