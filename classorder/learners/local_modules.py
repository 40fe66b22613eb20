"""A user's own modules: which they are, and whether memory still holds what their files say."""

import ast
import inspect
import site
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, reduce
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from weakref import WeakKeyDictionary

import psutil

from ..errors import some
from ..hashing import digest
from ..progress import log

_PLAIN = (bool, int, float, str, bytes, tuple, type(None))
# Each module's file as we first saw it. Reloading a module gives it a new spec.
_first_seen: WeakKeyDictionary[ModuleType, tuple[object, bytes | None]] = WeakKeyDictionary()
_before_import: dict[Path, bytes] = {}


def is_ours(name: str) -> bool:
    return name.partition(".")[0] == "classorder"


def is_installed(file: str) -> bool:
    return (
        Path(file).is_relative_to(sysconfig.get_path("stdlib"))
        or any(Path(file).is_relative_to(folder) for folder in _site_folders())
        or bool({"site-packages", "dist-packages"} & set(Path(file).parts))
    )


@cache
def _site_folders() -> list[str]:
    return [site.getusersitepackages(), sysconfig.get_path("purelib")]


def file_of(name: str) -> Path | None:
    """A module's source file, found without importing anything."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
    else:
        top, *parts = name.split(".")
        try:
            spec = find_spec(top)
        except (ImportError, ValueError):
            return None
        for part in parts:
            places = spec and spec.submodule_search_locations
            spec = PathFinder.find_spec(part, list(places)) if places else None
        file = spec and spec.origin
    return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None


def with_imports(names: Iterable[str]) -> dict[str, Path]:
    """These modules, and the local ones that they import anywhere, inside functions too.

    Local is what is not installed, or is part of the same installed package as one of `names`.
    """
    waiting, found = list(names), dict[str, Path]()
    packages, tried = {name.partition(".")[0] for name in waiting}, set[str]()
    while waiting:
        if (name := waiting.pop()) in tried or is_ours(name):
            continue
        tried.add(name)
        file = file_of(name)
        if file and (name.partition(".")[0] in packages or not is_installed(str(file))):
            found[name] = file
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            waiting += _imported(_parsed(file.read_bytes()), package)
        waiting += filter(None, [name.rpartition(".")[0]])
    return dict(sorted(found.items()))


def file_hashes(files: dict[str, Path]) -> dict[str, str]:
    """Each is named from the top of its package, so that a project may move."""
    hashes = {}
    for module, file in files.items():
        parts = file.parts[-1 - module.count(".") - (file.stem == "__init__") :]
        hashes["/".join(parts)] = digest(file.read_bytes())[:16]
    return hashes


def stale_files(what: str, files: dict[str, Path], *, constants: bool = True) -> list[Path]:
    """Those that say something else than what runs. The user is told."""
    stale = [
        file
        for name, file in files.items()
        if was_edited(name, file) or not matches_file(name, files, constants=constants)
    ]
    if stale:
        log.warning(
            "%s in memory is not what %s says now, and the code in memory is what runs. After an "
            "edit, reload the module or restart Python.",
            what,
            some(stale),
        )
    return stale


def is_in_its_file(code: type | FunctionType) -> bool:
    """What a function made, or what has been replaced since, is more than its file."""
    try:
        found: object = reduce(getattr, code.__qualname__.split("."), inspect.getmodule(code))
    except AttributeError:
        return False
    return inspect.unwrap(found) is inspect.unwrap(code) and bool(file_of(code.__module__))  # type: ignore[arg-type]


def was_edited(name: str, file: Path) -> bool:
    """Whether the file has changed since this process imported it, as far as can be told."""
    if (module := sys.modules.get(name)) is None:
        _before_import[file] = file.read_bytes()  # a function may import it later
        return False
    spec, source = _first_seen.get(module, (False, None))
    if spec is not module.__spec__:
        source = None if _newer_than_its_bytecode(module, file) else file.read_bytes()
        if source is not None:
            source = _before_import.pop(file, source)
        _first_seen[module] = module.__spec__, source
    return source != file.read_bytes()


def matches_file(name: str, files: dict[str, Path], *, constants: bool = True) -> bool:
    """Whether a module's functions and constants are those that `files` would give it."""
    if (module := sys.modules.get(name)) is None:
        return True
    sources = {str(file): file for file in files.values()}
    for function in functions_in(module):
        code = function.__code__
        if code.co_filename in sources:
            if code not in _compiled(sources[code.co_filename].read_bytes()):
                return False
        elif function.__module__ == "__main__":  # patched in from a notebook or a script
            return False
    if not constants:
        return True
    tree = _parsed(files[name].read_bytes())
    # A name that the file binds twice, or assigns as an attribute, is a variable.
    bound = Counter(
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    return all(
        bound[key] > 1
        or not isinstance(value, _PLAIN)
        or repr(vars(owner).get(key, value)) == repr(value)
        for owner, key, value in _constants(tree.body, module)
    )


def functions_in(owner: ModuleType | type, seen: set[type] | None = None) -> Iterator[FunctionType]:
    """The functions of a module or a class, and of the users' classes in it."""
    seen = set() if seen is None else seen
    for value in list(vars(owner).values()):
        if isinstance(value, type):
            if value not in seen and not is_ours(str(value.__module__)):
                seen.add(value)
                yield from functions_in(value, seen)
            continue
        if isinstance(value, property):
            value = value.fget
        elif isinstance(value, staticmethod | classmethod):
            value = value.__func__
        if isinstance(value, FunctionType) and isinstance(
            function := inspect.unwrap(value), FunctionType
        ):
            yield function


def _newer_than_its_bytecode(module: ModuleType, file: Path) -> bool:
    """Importing leaves the source's time and size in the .pyc file."""
    status, cached = file.stat(), getattr(module.__spec__, "cached", None)
    if status.st_ctime < psutil.Process().create_time() - 1:
        return False
    if not cached or not Path(cached).exists() or sys.dont_write_bytecode:
        return False
    stamp = [0, int(status.st_mtime), status.st_size]
    return Path(cached).read_bytes()[4:16] != b"".join(n.to_bytes(4, "little") for n in stamp)


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                source = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{source}.{alias.name}" for alias in node.names)


def _constants(
    body: list[ast.stmt], owner: ModuleType | type
) -> Iterator[tuple[object, str, object]]:
    """What the statements give each name: a literal, or another module's present value."""
    for node in body:
        if isinstance(node, ast.ClassDef) and isinstance(inner := vars(owner).get(node.name), type):
            yield from _constants(node.body, inner)
        elif isinstance(node, ast.ImportFrom) and (source := sys.modules.get(node.module or "")):
            for alias in node.names:
                if not node.level and alias.name in vars(source):
                    yield owner, alias.asname or alias.name, vars(source)[alias.name]
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name):
                with suppress(ValueError, TypeError):
                    yield owner, target.id, ast.literal_eval(node.value)


@lru_cache(512)
def _parsed(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # half edited; importing it will say so
        return ast.parse("")


@lru_cache(512)
def _compiled(source: bytes) -> set[CodeType]:
    return set(nested_code(compile(_parsed(source), "", "exec", dont_inherit=True)))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)
