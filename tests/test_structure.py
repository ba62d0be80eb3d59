"""The code follows the map in the manual."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "sklearn_ordinal"
ROWS = re.findall(r"^   \* - (.*)", (ROOT / "docs/contributing.rst").read_text(), re.MULTILINE)
LAYERS = {name: depth for depth, row in enumerate(ROWS) for name in re.findall(r"``(\w+)``", row)}


@cache
def imported(path):
    """Return each dotted name that a file imports, also in a function or under TYPE_CHECKING."""
    found, package = [], ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            found += [f"{module}.{alias.name}" for alias in node.names]
    return found


def imports():
    """Yield each file's folder with each name that the file imports."""
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        folder = path.relative_to(PACKAGE).with_suffix("").parts[0]
        yield from ((folder, name) for name in imported(path))


def test_the_map_lists_every_folder():
    found = {path.relative_to(PACKAGE).with_suffix("").parts[0] for path in PACKAGE.rglob("*.py")}
    assert found - {"__init__"} == set(LAYERS)


def test_imports_run_one_way():
    pairs = {(own, name.split(".")[1]) for own, name in imports() if name.startswith(PACKAGE.name)}
    assert [(own, to) for own, to in pairs if to != own and LAYERS[to] >= LAYERS[own]] == []


def test_no_files_import_each_other_in_a_circle():
    def name(path):
        return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")

    files = {name(path): path for path in PACKAGE.rglob("*.py")}
    graph = {
        own: {to if to in files else to.rpartition(".")[0] for to in imported(path)} & set(files)
        for own, path in files.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(files)


def test_only_the_neural_packages_import_torch():
    assert {own for own, name in imports() if name.startswith("torch")} == {"nn", "_neural"}
    assert {own for own, name in imports() if name.startswith("skorch")} == {"_neural"}


def test_warnings_go_through_the_one_function_that_finds_the_caller():
    raising = [
        path.name for path in PACKAGE.rglob("*.py") if b"warnings.warn(" in path.read_bytes()
    ]
    assert raising == ["messages.py"]
