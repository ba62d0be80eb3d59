"""The progress bar behind ``verbose``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(verbose: int, unit: str, total: int | None = None) -> Iterator[Callable[..., object]]:
    """Yield a function to call after each step, with the loss if there is one."""
    if not verbose:
        yield lambda loss=None: None
        return
    from tqdm.auto import tqdm  # here, as it warns on import in some notebooks

    with tqdm(total=total, unit=unit) as bar:

        def report(loss: float | None = None) -> None:
            if loss is not None:
                bar.set_postfix(loss=f"{loss:.5g}", refresh=False)
            bar.update()

        yield report
