"""The mean of several cumulative-link distributions."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from .._utils.types import Array
from .cumulative import Cumulative


@dataclass(frozen=True)
class Mixture(Cumulative):
    """Equally likely parts over the same levels. The inherited fields are the first part's."""

    parts: list[Cumulative]

    @classmethod
    def of(cls, parts: list[Cumulative]) -> Self:
        first = parts[0]
        return cls(first.link, first.cutpoints, first.ranks, first.latent, first.scale, parts)

    def log_proba(self) -> Array:
        total = reduce(np.logaddexp, (part.log_proba() for part in self.parts))
        return total - np.log(len(self.parts))

    def cdf(self) -> Array:
        return reduce(np.add, (part.cdf() for part in self.parts)) / len(self.parts)

    def quantile(self, q: float) -> Array:
        return self.ranks[(self.cdf() < q).sum(axis=1)]
