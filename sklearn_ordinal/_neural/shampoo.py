"""One-sided Shampoo (Gupta et al., 2018) for the hidden layers, and Adam for the rest.

A column and its cosines are strongly correlated, which Adam's step for each weight cannot see.
So a layer's momentum ``M`` is whitened, to ``(sum of G G' + damping) ** -0.5 @ M`` for its
recent gradients ``G``, and then scaled to the usual size of one of Adam's steps.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

# The root mean square of a step, in learning rates.
STEP_SIZE = 0.2
# What the sum of G G' keeps at each update, and the damping as a share of its mean diagonal.
MEMORY, DAMPING = 0.9, 0.01
# The root costs many steps' time, so it is renewed at these steps, and then at this interval.
FIRST_RENEWALS, RENEWAL = (1, 4, 12), 24
# A layer with more inputs is whitened on the side of its outputs, if those are no more.
MAX_SIDE = 300
# The moments of a dead unit decay toward subnormal numbers, which make a step several times
# slower on Intel's processors. So at each interval, those below this become 0.
NEGLIGIBLE = 1e-25


class Shampoo(torch.optim.Adam):
    """Adam, but for the ``layers``: weights among ``params``, shaped (members, n_in, n_out)."""

    def __init__(self, params: Any, layers: Iterable[Tensor], **options: Any) -> None:
        super().__init__(params, **options)
        self._layers = [w for w in layers if 0 < min(w.shape[1:]) <= MAX_SIDE]
        self._steps = 0

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        loss = closure()
        gradients = [(w, w.grad) for w in self._layers if w.grad is not None]
        for weight, _ in gradients:
            weight.grad = None  # hides it from Adam
        super().step()
        for weight, gradient in gradients:
            self._whitened_step(weight, gradient)
            weight.grad = gradient
        self._steps += 1
        if self._steps % RENEWAL == 0:
            for state in self.state.values():
                for moment in filter(torch.is_tensor, state.values()):
                    moment.copy_(moment.hardshrink(NEGLIGIBLE))
        return loss

    @torch.no_grad()
    def _whitened_step(self, weight: Tensor, gradient: Tensor) -> None:
        state, group = self.state[weight], self.param_groups[0]
        if weight.shape[1] > MAX_SIDE:
            weight, gradient = weight.mT, gradient.mT
        if not state:
            n_members, side, _ = weight.shape
            state["step"], state["momentum"] = 0, torch.zeros_like(gradient)
            state["gram"] = weight.new_zeros(n_members, side, side)
        step = state["step"] = state["step"] + 1
        if step < FIRST_RENEWALS[-1] or step % 2 == 0:
            state["gram"].baddbmm_(gradient, gradient.mT, beta=MEMORY)
        if step in FIRST_RENEWALS or step % RENEWAL == 0:
            state["root"] = inverse_root(state["gram"])
        beta = group["betas"][0]
        momentum = state["momentum"].lerp_(gradient, 1 - beta)
        direction = state["root"] @ gradient.lerp(momentum, beta)  # Nesterov's look ahead
        norms = torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True).clamp_min(1e-12)
        length = STEP_SIZE * group["lr"] * weight[0].numel() ** 0.5
        weight.addcmul_(direction, length / norms, value=-1)


def inverse_root(gram: Tensor) -> Tensor:
    """Return ``(gram / its mean diagonal + DAMPING) ** -0.5``, for (members, side, side).

    Rows that have had no gradient are 0, so that rounding cannot move their weights.
    """
    diagonal = gram.diagonal(dim1=1, dim2=2)
    # A member without gradients gives 0 / 0. One that diverged is for `Watch` to report.
    scaled = (gram / diagonal.mean(dim=1)[:, None, None]).nan_to_num(0, 0, 0)
    scaled.diagonal(dim1=1, dim2=2).add_(DAMPING)
    # Matrices this small gain nothing from a GPU, and not every device can decompose them.
    values, vectors = (each.to(gram) for each in torch.linalg.eigh(scaled.cpu()))
    root = (vectors * values.clamp_min(DAMPING).rsqrt()[:, None]) @ vectors.mT
    return root * (diagonal > 0)[..., None]
