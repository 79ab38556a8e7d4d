"""The destination of `plot`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.plotting.style import FORMATS, Figure, encode_figure
from sepcli.runtime import atomic
from sepcli.runtime.manifest import list_kinds
from sepcli.storage.guard import OutputGuard

PAGE = "index.html"
KIND = "plot"
_VERSION_1_DIRECTORIES = "spectra error posterior adaptation rounds turns scores states speakers eigenvoices"
_VERSION_1_SIGNATURE = re.compile(rb"<title>sepcli results</title>|Matplotlib v(ersion)?\d")


class Gallery:
    """A directory of figures and the page; or, by the extension of `output`, only the page or the first figure."""

    def __init__(self, output: Path, format: str, guard: OutputGuard) -> None:
        extension = "" if output.is_dir() else output.suffix.lower()[1:]
        self._is_single_figure, self.is_page_only = extension in FORMATS, extension == "html"
        self._output, self._format = output, extension if self._is_single_figure else format
        self.has_page = not self._is_single_figure
        self.written_paths: list[Path] = []
        self._staged_files: dict[Path, Path] = {}
        self._stack, self._directory = ExitStack(), None
        if self._is_single_figure or self.is_page_only:
            guard.check_named_file(output, [f".{extension}"])
        else:
            self._directory = guard.open_directory(output, KIND)
            if KIND not in list_kinds(output):
                self._directory.adopt_files(_list_version_1_files(output))

    @contextmanager
    def stage_files(self) -> Iterator[None]:
        """Files added inside the block enter the directory together at its end, so a refusal changes nothing."""
        with self._stack:
            yield
            if self._directory and self._staged_files:
                self._directory.commit_files(self._staged_files)
                self._directory.compact_manifest()

    def check_page(self) -> None:
        """Raise if the page may not be written."""
        if self._directory:
            self._directory.check_files([self._output / PAGE])

    def add_figures(self, figures: Iterable[tuple[str, Figure]]) -> None:
        """Write each (name, figure). `figures` is not advanced once the output takes no more."""
        iterator = iter(figures)
        while not (self.is_page_only or (self._is_single_figure and self.written_paths)) and (
            item := next(iterator, None)
        ):
            name, figure = item
            path = (
                self._output
                if self._is_single_figure
                else atomic.join_id(self._output, name, f".{self._format}")
            )
            self._write_file(path, encode_figure(figure, self._format))

    def add_page(self, html: str) -> None:
        self._write_file(self._output if self.is_page_only else self._output / PAGE, html.encode())

    def _write_file(self, path: Path, data: bytes) -> None:
        if path in self._staged_files:
            raise SepcliError(
                f"{path}: two inputs would both be drawn here; plot them into different directories"
            )
        if self._directory:
            self._staged_files[path] = self._stack.enter_context(atomic.stage_file(path))
            with atomic.attach_filename_to_errors(path):
                self._staged_files[path].write_bytes(data)
        else:
            with atomic.write_file(path) as temporary:
                temporary.write_bytes(data)
        self.written_paths.append(path)


def _list_version_1_files(directory: Path) -> Iterator[Path]:
    """Release 0.1.0 wrote no manifest, so its files are recognised by their paths and content."""
    parents = (directory / name for name in _VERSION_1_DIRECTORIES.split())
    figures = (path for parent in parents for path in parent.rglob("*") if path.suffix[1:] in FORMATS)
    return (
        path
        for path in (directory / PAGE, *figures)
        if path.is_file() and _VERSION_1_SIGNATURE.search(path.read_bytes())
    )
