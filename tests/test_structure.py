"""Rules for the package's own source."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import kentroid

ROOT = Path(kentroid.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in ROOT.rglob("*.py")
}


def list_imports(module):
    """The package's modules that `module` imports, at any depth of its code."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for name in {alias.name for alias in node.names} - {"_kentroid"}:
                candidates = (f"{base}.{name}", f"{base}.{name}.__init__", base, f"{base}.__init__")
                yield from [each for each in candidates if each in TREES][:1]


def test_no_import_cycle():
    order = TopologicalSorter(
        {module: set(list_imports(module)) for module in TREES}
    ).static_order()
    assert set(order) == set(TREES)


def test_only_estimators_use_their_private_names():
    X = [[0, 1], [1, 0], [5, 5]]
    classes = (kentroid.KMeans, kentroid.KMedoids, kentroid.KModes, kentroid.KPrototypes)
    names = {name for cls in classes for name in dir(cls(2).fit(X))}
    private = {name for name in names if name.startswith("_") and not name.endswith("__")}
    # The two entry points that the package calls but users must not.
    private -= {"_set_model", "_read_lazy_input"}
    uses = [
        f"{module}:{node.lineno} {node.attr}"
        for module, tree in TREES.items()
        if not module.startswith("kentroid._estimators")
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr in private
        if not (isinstance(node.value, ast.Name) and node.value.id == "self")
    ]
    assert not uses
