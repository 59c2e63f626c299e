"""What `flash` does to the firmware's source before it compiles it."""

import ast

import pytest

from plantfit.flashing import firmware
from plantfit.flashing.folding import folded
from plantfit.flashing.shortening import shorten

USER = b"""
import sys
from micropython import const
from pack import sizes
from pack.sizes import HALF, NAME

_OWN = const(3)
HERE = sys.platform == "here"
_count = 0

class _Box:
    def __init__(self, size, named=0):
        self._size = size + named

    def _area(self, other, scale=1):
        global _count
        _count += 1
        return sum(self._size * size for size in (other._wide, scale))

    _wide = sizes.WHOLE + HALF + _OWN

result = _Box(2, named=1)._area(_Box(0), 5), HERE, NAME, _count
"""
SOURCES = {"pack/sizes.py": b"WHOLE = 1 << 4\nHALF = WHOLE // 2\nNAME = 'n'", "user.py": USER}


def test_a_program_does_the_same_without_its_names():
    trees = folded(SOURCES, "here")
    shorten(trees)
    assert ast.unparse(trees["pack/sizes.py"]) == "NAME = 'n'"
    body = [each for each in trees["user.py"].body if not isinstance(each, ast.ImportFrom)]
    text, scope = ast.unparse(ast.Module(body)), {"NAME": "n"}
    exec(text, scope)
    assert scope["result"] == (3 * 27 + 3 * 5, True, "n", 1)
    assert not any(name in text for name in ("HALF", "_OWN", "_Box", "_size", "_count", "other"))


@pytest.mark.parametrize("platform", [None, "rp2", "pyboard", "esp32"])
def test_no_constant_that_was_folded_away_is_still_asked_for(platform):
    nodes = [n for text in firmware.compacted(platform).values() for n in ast.walk(ast.parse(text))]
    originals = [n for text in firmware.sources(platform).values() for n in ast.parse(text).body]

    def constants(statements):
        targets = (t for each in statements if isinstance(each, ast.Assign) for t in each.targets)
        return {name for name in map(ast.unparse, targets) if name.isupper()}

    gone = constants(originals) - constants(nodes)
    used = {n.id for n in nodes if isinstance(n, ast.Name)}
    used |= {n.name for n in nodes if isinstance(n, ast.alias)}
    used |= {n.attr for n in nodes if isinstance(n, ast.Attribute)}
    assert "OVERRUN" in gone and not gone & used


def test_no_class_inherits_private_members_from_another_module():
    """They would get the same short names as its own."""
    classes = {
        path: [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ClassDef)]
        for path, text in firmware.sources().items()
    }
    foreign = {
        name
        for own in classes.values()
        for name in (ast.unparse(base) for each in own for base in each.bases)
        if name not in (each.name for each in own)
    }
    bases = [each for own in classes.values() for each in own if each.name in foreign]
    assert len(bases) == len(foreign) > 0
    assert not any("._" in ast.unparse(base) for base in bases)
