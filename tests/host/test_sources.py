"""The package's own source: its docstrings' examples, and its imports."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import grimp
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import plantfit

ROOT = Path(plantfit.__file__).parent
PACKAGES = "plantfit.records.", "plantfit.models.", "plantfit.identify."
WITH_EXAMPLES = [
    name
    for path in sorted(ROOT.rglob("*.py"))
    if (name := ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)).startswith(PACKAGES)
    and ">>>" in path.read_text("utf-8")
]
PUBLIC = [
    *("Channel", "Record", "read", "Model", "Region", "load", "from_continuous", "from_discrete"),
    *("fit", "validate"),
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_run(module):
    names = {"plantfit": plantfit, "np": np, "Path": Path}
    failed, tried = doctest.testmod(import_module(module), extraglobs=names)
    assert tried and not failed


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_its_arguments_and_an_example(name):
    thing = getattr(plantfit, name)
    own = vars(thing).items() if name in ("Model", "Record") else ()
    for each in [thing, *(f for key, f in own if inspect.isfunction(f) and key[0] != "_")]:
        arguments = set(inspect.signature(each).parameters) - {"self"}
        said = each.__doc__
        assert ">>>" in said
        assert not [a for a in arguments if f" {a}:" not in said and f"`{a}`" not in said]


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("plantfit", cache_dir=None)
    modules = np.array(sorted(graph.modules))
    imports = [
        np.isin(modules, [*graph.find_modules_directly_imported_by(m)]) for m in modules.tolist()
    ]
    groups = connected_components(np.array(imports), connection="strong")[1]
    circling = modules[np.bincount(groups)[groups] > 1].tolist()
    assert list(circling) == []
