"""Shampoo (Gupta et al., 2018) for the hidden layers, and Adam for the rest.

A column and its cosines are strongly correlated, which Adam's step for each weight cannot see.
So a layer's momentum ``M`` is whitened, to ``(sum of G G' + damping) ** -0.5 @ M`` for its
recent gradients ``G``, and then scaled to the usual size of one of Adam's steps. The same can
be done from the right, for the layer's outputs.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from .._utils.blocks import map_in_order

# The decay of the running sum of G G' at each update; and the ridge that is added before it is
# inverted, as a share of its mean diagonal.
MEMORY, DAMPING = 0.85, 0.01
# An inverse square root costs as much as many steps. So it is recomputed at these steps, and then
# at an interval that grows with the matrix.
FIRST_RENEWALS = (1, 4, 12)
# The iteration for that root stops once each eigenvalue has reached this share of its exact value.
# A rough root will do, since it only sets the direction of a step whose length is fixed.
ACCURACY = 0.65
# A side of a weight matrix that is longer is not whitened: the root's cost is cubic in it.
MAX_SIDE = 300
# The moments of a dead unit decay toward subnormal numbers, which make a step several times
# slower on Intel's processors. So those below this become 0, at this interval.
NEGLIGIBLE, FLUSH = 1e-25, 48


class Shampoo(torch.optim.Adam):
    """Adam, but for the ``layers``: weights among ``params``, shaped (members, n_in, n_out).

    Without ``both_sides``, the outputs are whitened only where the inputs are too many.
    ``step_size`` is the root mean square of a step, in learning rates.
    """

    def __init__(
        self,
        params: ParamsT,
        layers: Iterable[Tensor],
        *,
        both_sides: bool = False,
        step_size: float = 0.2,
        **options: Any,
    ) -> None:
        super().__init__(params, **options)
        self._both_sides, self._step_size = both_sides, step_size
        self._layers = [w for w in layers if 0 < min(w.shape[1:]) <= MAX_SIDE]
        self._steps = 0

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        loss = closure()
        gradients = [(w, w.grad) for w in self._layers if w.grad is not None]
        for weight, _ in gradients:
            weight.grad = None  # hides it from Adam
        tasks = [partial(self._whitened_step, *pair) for pair in gradients]
        list(map_in_order(operator.call, [*tasks, super().step]))
        for weight, gradient in gradients:
            weight.grad = gradient
        self._steps += 1
        if self._steps % FLUSH == 0:
            for state in self.state.values():
                for moment in filter(torch.is_tensor, state.values()):
                    moment.copy_(moment.hardshrink(NEGLIGIBLE))
        return loss

    @torch.no_grad()
    def _whitened_step(self, weight: Tensor, gradient: Tensor) -> None:
        state, group = self.state[weight], self.param_groups[0]
        if not state:
            state["step"], state["momentum"] = 0, torch.zeros_like(gradient)
        step = state["step"] = state["step"] + 1
        beta = group["betas"][0]
        momentum = state["momentum"].lerp_(gradient, 1 - beta)
        direction = gradient.lerp(momentum, beta)  # Nesterov's look ahead
        for side, rows in (("left", gradient), ("right", gradient.mT)):
            size, gram, root = rows.shape[1], f"{side}_gram", f"{side}_root"
            if size > MAX_SIDE:
                continue
            if step == 1:
                state[gram] = rows @ rows.mT
            elif step <= FIRST_RENEWALS[-1] or step % 4 == 0:
                state[gram].baddbmm_(rows, rows.mT, beta=MEMORY)
            if step in FIRST_RENEWALS or step % max(size // 3, FIRST_RENEWALS[-1]) == 0:
                state[root] = inverse_root(state[gram])
            direction = state[root] @ direction if side == "left" else direction @ state[root]
            if not self._both_sides:
                break
        norms = torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True).clamp_min(1e-12)
        length = self._step_size * group["lr"] * weight[0].numel() ** 0.5
        weight.addcmul_(direction, length / norms, value=-1)


def inverse_root(gram: Tensor) -> Tensor:
    """Return a multiple of ``(gram / its mean diagonal + DAMPING) ** -0.5``, for each member.

    Rows that have had no gradient are 0, so that rounding cannot move their weights.
    """
    diagonal = gram.diagonal(dim1=1, dim2=2)
    # A member without gradients gives 0 / 0. One that diverged is for `Watch` to report.
    scaled = (gram / diagonal.mean(dim=1)[:, None, None]).nan_to_num(0, 0, 0)
    scaled.diagonal(dim1=1, dim2=2).add_(DAMPING)
    # Newton and Schulz's coupled iteration, with the scaling of Chen and Chow (2014). It needs
    # only products, where a decomposition would make a GPU's host wait.
    scaled = scaled / torch.linalg.matrix_norm(scaled, keepdim=True)
    # The least that the root of an eigenvalue can be. Each turn moves them all toward 1.
    low, root = (DAMPING / (gram.shape[1] + DAMPING)) ** 0.5, None
    while True:
        gain = (3 / (1 + low + low**2)) ** 0.5
        turn = (scaled if root is None else root @ scaled) * (-0.5 * gain**3)
        turn.diagonal(dim1=1, dim2=2).add_(1.5 * gain)
        root = turn if root is None else turn @ root
        if (low := 1.5 * gain * low - 0.5 * (gain * low) ** 3) >= ACCURACY:
            return root * (diagonal > 0)[..., None]
        scaled = scaled @ turn
