"""The progress bar behind ``verbose``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(
    verbose: int, unit: str, total: int | None = None
) -> Iterator[Callable[[float], object]]:
    """Yield a function to call with the loss after each step."""
    if not verbose:
        yield lambda loss: None
        return
    from tqdm.auto import tqdm  # here, as it warns on import in some notebooks

    with tqdm(total=total, unit=unit) as bar:

        def report(loss: float) -> None:
            bar.set_postfix(loss=f"{loss:.5g}", refresh=False)
            bar.update()

        yield report
