"""Replaces the firmware's named integers by their values, since each name costs a board RAM."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any


def folded(sources: Mapping[str, bytes], platform: str | None = None) -> dict[str, ast.Module]:
    """Each source by its path. With a `sys.platform`, tests of that are folded too."""
    modules = _Modules(sources, platform)
    return {path: modules[_module_name(path)].tree for path in sources}


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class _Modules(dict[str, "_Folder"]):
    """Each is folded when it is first asked for, and so after those that it imports."""

    def __init__(self, sources: Mapping[str, bytes], platform: str | None) -> None:
        self.sources = {_module_name(path): text for path, text in sources.items()}
        self.system = SimpleNamespace(platform=platform) if platform else None

    def __missing__(self, name: str) -> _Folder:
        folder = self[name] = _Folder(self, ast.parse(self.sources.get(name, b"")))
        folder.tree.body = [new for old in folder.tree.body if (new := folder.statement(old))]
        return folder


class _Folder(ast.NodeTransformer):
    def __init__(self, modules: _Modules, tree: ast.Module) -> None:
        self.tree = tree
        self.values: dict[str, int] = {}
        self._modules = modules
        self._imported: dict[str, str] = {}

    def statement(self, node: ast.stmt) -> Any:
        """None for one at the top level that only names an integer."""
        match node := self.visit(node):
            case ast.Assign([ast.Name(name)], expression) if name.isupper():
                known = {"__builtins__": {}, "const": int, "sys": self._modules.system}
                with suppress(NameError, AttributeError):  # Only the board can tell.
                    if isinstance(value := eval(ast.unparse(expression), known), int):
                        self.values[name] = value
                        return None
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        kept = []
        for alias in node.names:
            name = alias.asname or alias.name
            if alias.name.isupper() and alias.name in (values := self._values_of(node.module)):
                self.values[name] = values[alias.name]
            else:
                self._imported[name] = f"{node.module}.{alias.name}"
                kept.append(alias)
        return ast.ImportFrom(node.module, kept, node.level) if kept else ast.Pass()

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(self.values[node.id]) if node.id in self.values else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.attr.isupper():
            values = self._values_of(self._imported.get(node.value.id))
            if node.attr in values:
                return ast.Constant(values[node.attr])
        return self.generic_visit(node)

    def _values_of(self, module: str | None) -> dict[str, int]:
        return self._modules[module or ""].values
