"""Where compiled kernels are kept.

numba's own cache fails without a writable install or home, misses changes in the files that a kernel inlines,
lets jobs that start together each compile, and imports scipy before it loads anything.
"""

import fcntl
import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]
_FROM_IMPORT = re.compile(r"^ *from (sepcli\b|\.+)([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_MODULE_IMPORT = re.compile(r"^ *import sepcli\.([\w.]+)", re.MULTILINE)


def _hash_values(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=7).hexdigest()


@cache
def _scan_source(path: Path) -> tuple[str, set[Path]]:
    """A hash of the file, and the sepcli files that it imports, including each package's `__init__.py`."""
    text = path.read_text(encoding="utf-8")
    modules = {_PACKAGE.joinpath(*name.split(".")) for name in _MODULE_IMPORT.findall(text)}
    for root, name, members in _FROM_IMPORT.findall(text):
        module = (_PACKAGE if root == "sepcli" else path.parents[len(root) - 1]).joinpath(*name.split("."))
        modules |= {module, *(module / member for member in re.findall(r"\w+", members))}
    files = (file for module in modules for file in (module.with_suffix(".py"), module / "__init__.py"))
    return hashlib.blake2b(text.encode()).hexdigest(), set(filter(Path.is_file, files))


@cache
def _fingerprint_sources(path: Path) -> str:
    """Covers every file from which a kernel in `path` can take a function or a constant."""
    seen, pending = set(), {path}
    while pending:
        seen |= pending
        pending = {imported for file in pending for imported in _scan_source(file)[1]} - seen
    return _hash_values(sorted(_scan_source(file)[0] for file in seen))


def _create_private_directory() -> list[Path]:
    """What is loaded is run, so a directory that another user could have filled will not do."""
    with suppress(OSError):
        directory = Path(tempfile.gettempdir()) / f"sepcli-kernels-{os.getuid()}"
        directory.mkdir(0o700, exist_ok=True)
        status = directory.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            return [directory]
    return []


@cache
def _open_directories() -> tuple[list[Path], int | None]:
    """The directories to read, up to the first that can be written, and that one's open lock file."""
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    preferred = (
        [Path(chosen) / "sepcli"] if chosen else [_PACKAGE / "__pycache__" / "kernels", Path(user) / "sepcli"]
    )
    directories = []
    for candidates in (preferred.copy, _create_private_directory):
        for directory in candidates():
            directories.append(directory)
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                return directories, os.open(directory / "lock", os.O_WRONLY | os.O_CREAT, 0o666)
    return directories, None


def _set_lock(name: str, operation: int) -> None:
    """Lock or unlock the kernel's own byte of the lock file. Without locks, jobs only repeat the work."""
    if (descriptor := _open_directories()[1]) is not None:
        with suppress(OSError):
            fcntl.lockf(descriptor, operation, 1, int(_hash_values(name)[:7], 16))


def _detach_environment(environment: Environment) -> Environment:
    """Loading an environment imports its module for globals that no kernel reads, and scipy with some."""
    detached = Environment(vars(numba))
    detached.consts[:], detached.env_name = environment.consts, environment.env_name
    return detached


class _Library(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.name.startswith("_ZN") and function.linkage.name == "linkonce_odr":
                function.linkage = "internal"


class RepeatableCompiler(compiler.Compiler):
    """Makes a kernel call its own copies of other kernels, so that it rounds alike when compiled and when loaded.

    Otherwise it calls whichever copy the process met first, and each copy was optimised differently.
    """

    def __init__(self, typing: Any, target: Any, _library: None, *rest: Any) -> None:
        library = _Library(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class KernelCache(caching.NullCache):
    """One file for each kernel, signature and kind of CPU. numba calls this under its compiler lock."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._path = Path(function.__code__.co_filename)
        self._fingerprint = _fingerprint_sources(self._path) if self._path.is_file() else None
        self._locked_names: set[str] = set()

    def attach(self, dispatcher: Any) -> None:
        """Become the cache of a numba dispatcher, and release the locks of a compilation however it ends."""
        compile_signature = dispatcher.compile

        def compile_and_unlock(signature: Any) -> Any:
            with global_compiler_lock:
                try:
                    return compile_signature(signature)
                finally:
                    while self._locked_names:
                        _set_lock(self._locked_names.pop(), fcntl.LOCK_UN)

        dispatcher._cache, dispatcher.compile = self, compile_and_unlock

    def _get_name(self, signature: Any, context: Any) -> str:
        function = self._function
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        variant = str(signature), enclosed, context.codegen().magic_tuple(), numba.__version__, sys.version
        return f"{function.__module__}.{function.__name__}-{_hash_values(function.__qualname__, self._path, variant)}"

    def _read_payload(self, name: str) -> Any:
        for directory in _open_directories()[0]:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return pickle.loads((directory / f"{name}-{self._fingerprint}.nbc").read_bytes())
        return None

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The compiled kernel, or None; then other jobs wait until the compilation ends."""
        if self._fingerprint is None:
            return None
        name = self._get_name(sig, target_context)
        if (payload := self._read_payload(name)) is None:
            self._locked_names.add(name)
            _set_lock(name, fcntl.LOCK_EX)
            if (payload := self._read_payload(name)) is None:
                return None
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *payload)

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Keep the kernel in place of its earlier versions. A full disk only costs the next job some time."""
        name, (directories, writable) = self._get_name(sig, cres.target_context), _open_directories()
        if self._fingerprint and writable is not None and not cres.library.has_dynamic_globals:
            with suppress(OSError):
                for earlier in directories[-1].glob(f"{name}-*"):
                    earlier.unlink()
                partial = directories[-1] / f"{name}-{os.urandom(8).hex()}.partial"
                *payload, called = cres._reduce()
                partial.write_bytes(serialize.dumps((*payload, tuple(map(_detach_environment, called)))))
                partial.replace(directories[-1] / f"{name}-{self._fingerprint}.nbc")
