"""The package's own source: its docstrings' examples, and its imports."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import grimp
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import plantfit

ROOT = Path(plantfit.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
    for path in sorted(ROOT.rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text("utf-8"), re.M)
]
EXAMPLES = [
    found
    for name in WITH_EXAMPLES
    for found in doctest.DocTestFinder().find(import_module(name))
    if found.examples
]


@pytest.mark.parametrize("docstring", EXAMPLES, ids=lambda found: found.name)
def test_examples_run(docstring):
    docstring.globs |= {"plantfit": plantfit, "np": np, "Path": Path}
    failed, tried = doctest.DocTestRunner(verbose=False).run(docstring)
    assert (failed, tried) == (0, len(docstring.examples))


@pytest.mark.parametrize("name", plantfit.__all__)
def test_a_public_name_has_its_arguments_and_an_example(name):
    thing = getattr(plantfit, name)
    own = vars(thing).items() if name in ("Model", "Record") else ()
    for each in [thing, *(f for key, f in own if inspect.isfunction(f) and key[0] != "_")]:
        takes_any = each is plantfit.PlantfitError  # As Exception does, with no signature
        arguments = set(() if takes_any else inspect.signature(each).parameters) - {"self"}
        said = each.__doc__
        assert ">>>" in said
        assert "+SKIP" not in said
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
