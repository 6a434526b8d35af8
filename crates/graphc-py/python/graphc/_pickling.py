"""A pickled program is a .gcx file. Stored pickles name `restore`, so it must never move."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from ._native import Program, load_trusted


def reduce(program: Program, threads: int) -> tuple[Callable[..., Program], tuple[bytes, str, int]]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "program.gcx")
        program.save(path)
        return restore, (path.read_bytes(), program.name, threads)


def restore(contents: bytes, function: str, threads: int) -> Program:
    """Trusts the machine code, since a pickle can run any code as it is."""
    # The program keeps the file mapped, and Windows refuses to delete such a file.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "program.gcx")
        path.write_bytes(contents)
        return load_trusted(path, function=function, threads=threads)
