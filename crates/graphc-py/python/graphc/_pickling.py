"""A pickled program is a .gcx file. Stored pickles name `restore`, so it must never move."""

from . import _native


def restore(contents: bytes, function: str, threads: int) -> _native.Program:
    return _native.restore(contents, function, threads)
