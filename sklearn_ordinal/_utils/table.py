"""Results as tables that print, render in a notebook, and convert to pandas."""

from collections.abc import Mapping, Sequence
from html import escape
from types import MappingProxyType
from typing import Any

import numpy as np

from .extras import require
from .types import Array


class Table:
    """Named rows and columns, with a title and notes.

    ``table["p"]`` is a column as an array.

    Parameters
    ----------
    title : str
        The line above the table.
    index : sequence
        The rows' names.
    columns : dict of str to array-like
        The columns' names and values.
    notes : sequence of str, default=()
        Lines below the table.

    Examples
    --------
    >>> from sklearn_ordinal.inference import Table
    >>> table = Table("Heights", ["oak", "elm"], {"metres": [21.5, 17.25]})
    >>> print(table)
    Heights
         metres
    oak    21.5
    elm   17.25
    >>> table["metres"]
    array([21.5 , 17.25])
    """

    # Each row's level of some factors: columns that only `to_frame` shows.
    _factors: Mapping[str, Sequence[object]] = MappingProxyType({})

    def __init__(
        self,
        title: str,
        index: Sequence[object],
        columns: Mapping[str, object],
        notes: Sequence[str] = (),
    ) -> None:
        self.title = title
        self.index = list(index)
        self.columns = {name: np.asarray(values) for name, values in columns.items()}
        self.notes = list(notes)

    def __getitem__(self, column: str) -> Array:
        return self.columns[column]

    def to_frame(self) -> Any:
        """Convert the table; this needs pandas.

        Returns
        -------
        pandas.DataFrame
            The same rows and columns. Means and contrasts also have a column for each factor;
            where its name is taken, an underscore is added. Its ``attrs`` hold the ``"title"``
            and the ``"notes"``.
        """
        factors = {name + "_" * (name in self.columns): own for name, own in self._factors.items()}
        frame = require("pandas", "pandas").DataFrame({**self.columns, **factors}, index=self.index)
        frame.attrs.update(title=self.title, notes=list(self.notes))
        return frame

    def _common_note(self) -> str:
        """Return the note that several rows all have, which is shown once."""
        notes = self.columns.get("note", np.empty(0))
        return str(notes[0]) if len(notes) > 1 and len(set(notes)) == 1 else ""

    def _footer(self) -> list[str]:
        common = self._common_note()
        return [f"All rows: {common}.", *self.notes] if common else self.notes

    def _shown_rows(self) -> list[int | None]:
        """Return the positions of the rows to print, with None where some are left out."""
        return fold(range(len(self.index)))

    def _cells(self) -> list[list[str]]:
        """Return the header and the rows as text."""
        shown = {n: v for n, v in self.columns.items() if v.dtype.kind not in "OU" or any(v != "")}
        if (notes := shown.pop("note", None)) is not None and not self._common_note():
            shown["note"] = notes  # last, since it is the widest

        def row(i: int | None) -> list[str]:
            if i is None:
                return ["..."] * (len(shown) + 1)
            return [str(self.index[i]), *(_text(values[i]) for values in shown.values())]

        return [["", *shown], *map(row, self._shown_rows())]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        left = [True, *(self[name].dtype.kind in "OU" for name in cells[0][1:])]
        lines = [
            "  ".join(
                cell.ljust(width) if is_left else cell.rjust(width)
                for cell, width, is_left in zip(row, widths, left, strict=True)
            ).rstrip()
            for row in cells
        ]
        return "\n".join([self.title, *lines, *self._footer()])

    def _repr_html_(self) -> str:
        header, *rows = ([escape(cell) for cell in row] for row in self._cells())
        head = "".join(f"<th>{cell}</th>" for cell in header)
        body = "".join(
            f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
            for name, *cells in rows
        )
        notes = "<br>".join(map(escape, self._footer()))
        return (
            f"<p><b>{escape(self.title)}</b></p><table class='dataframe'>"
            f"<thead><tr>{head}</tr></thead>"
            f"<tbody>{body}</tbody></table><p>{notes}</p>"
        )


def fold(rows: Sequence[int], most: int = 200) -> list[int | None]:
    """Put None in place of the middle of a long list."""
    return list(rows) if len(rows) <= most else [*rows[: most // 2], None, *rows[-most // 2 :]]


def _text(value: object) -> str:
    if not isinstance(value, np.floating):
        return str(value)
    if np.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
