"""A Python file as the names that it defines and imports, without comments and docstrings."""

import ast
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

ON_IMPORT = "<on import>"  # stands for the statements that do more than define a name
HARMLESS_DECORATOR = re.compile(
    r"[\w.]*(dataclass|cache|no_grad|inference_mode|contextmanager|compile|jit)\b"
)


@dataclass
class Source:
    """One file. Each name that it binds has its code, and the dotted names which that uses."""

    code: defaultdict[str, str] = field(default_factory=lambda: defaultdict(str))
    uses: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    imports: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    order: list[tuple[str, str]] = field(default_factory=list)  # each name, and any origin


def parse_source(module: str, path: Path) -> Source:
    """An import counts wherever in the file it stands."""
    source, content = Source(), path.read_bytes()
    source.code[ON_IMPORT] = ""
    try:
        tree = ast.parse(content)
    except SyntaxError, ValueError:  # such as a compiled extension
        source.code[ON_IMPORT] = hashlib.sha256(content).hexdigest()
        return source
    tree.body = [s for s in tree.body if not _is_main_guard(s)]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [s for s in node.body if not _is_docstring(s)]
        for name, origin, runs in _imported(node, package):
            source.imports[name].add(origin)
            source.uses[ON_IMPORT].add(f"{runs}.{ON_IMPORT}")
    source.uses[ON_IMPORT] |= source.imports.pop("*", set())
    source.order = [*_order(tree, source, package)]
    statements = [s for s in tree.body if not isinstance(s, ast.Import | ast.ImportFrom)]
    bound = {name for s in statements for name in _defined(s)} | source.imports.keys()
    for statement in statements:
        uses = {f"{module}.{n}" for n in _names(statement) if n.partition(".")[0] in bound}
        for name in _affected(statement):
            source.code[name] += ast.unparse(statement) + "\n"
            source.uses[name] |= uses
    return source


@cache
def source_file(module: str) -> Path | None:
    """Found without importing. None for a name inside a module, or a module not installed."""
    package, *rest = module.split(".")
    if package in ("", "__main__") or (spec := find_spec(package)) is None:
        return None
    if not rest:
        return Path(spec.origin) if spec.origin and spec.has_location else None
    stems = [Path(folder, *rest) for folder in spec.submodule_search_locations or []]
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next((file for file in files if file.is_file() and _is_spelled_so(file)), None)


def _is_spelled_so(file: Path) -> bool:
    """Where the file system ignores case, the class `GLA` would be taken for gla.py."""
    return any(other.name == file.name for other in file.parent.iterdir())


def _imported(node: ast.AST, package: str) -> Iterator[tuple[str, str, str]]:
    """For an import: each name that it binds, what that stands for, and the module that runs."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name
    elif isinstance(node, ast.ImportFrom) and (package or not node.level):
        base = resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            origin = base if alias.name == "*" else f"{base}.{alias.name}"
            yield alias.asname or alias.name, origin, origin if source_file(origin) else base


def _order(tree: ast.Module, source: Source, package: str) -> Iterator[tuple[str, str]]:
    """The order of imports matters only where one may hide another."""
    for statement in tree.body:
        for name, origin, _ in _imported(statement, package):
            if name == "*" or len(source.imports[name]) > 1:
                yield ON_IMPORT if name == "*" else name, origin
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            yield from ((name, "") for name in _affected(statement))


def _affected(statement: ast.stmt) -> list[str]:
    return sorted({*_defined(statement), *([ON_IMPORT] if _has_effects(statement) else [])})


def _defined(statement: ast.stmt) -> Iterable[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _has_effects(statement: ast.stmt) -> bool:
    """Whether it may matter to code that never names what it defines."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return not all(HARMLESS_DECORATOR.match(ast.unparse(d)) for d in statement.decorator_list)
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        calls = any(isinstance(node, ast.Call) for node in ast.walk(statement))
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return calls or not all(isinstance(target, ast.Name) for target in targets)
    return True


def _names(node: ast.AST) -> Iterator[str]:
    """Each name in it, with its attributes: `helpers.scan`, and not `helpers` alone."""
    start = node
    while isinstance(start, ast.Attribute):
        start = start.value
    if isinstance(start, ast.Name):
        yield ast.unparse(node)
    else:
        for child in ast.iter_child_nodes(start):
            yield from _names(child)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_main_guard(statement: ast.stmt) -> bool:
    is_if = isinstance(statement, ast.If) and not statement.orelse
    return is_if and ast.unparse(statement).startswith("if __name__ == '__main__':")
