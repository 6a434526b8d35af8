"""ONNX Runtime's exceptions, as a session raises them. Each is also what graphc would raise."""

from ._native import Error, RunError, UnsupportedError


class Fail(RunError):
    """A run failed on its data, or was terminated."""


class InvalidArgument(Error, ValueError):
    """A wrong name, type or shape, or a refused setting."""


class InvalidGraph(Error):
    """The model is malformed."""


class InvalidProtobuf(Error):
    """The file is no ONNX model."""


class NoSuchFile(Error, FileNotFoundError):
    """The model's file is absent."""


class Unimplemented(UnsupportedError):
    """graphc can't run the model. ONNX Runtime calls this `NotImplemented`."""


class RuntimeException(Error):
    """Never raised, but libraries catch it."""


class EPFail(Error):
    """Never raised, but libraries catch it."""


def of_loading(error: Exception) -> Error:
    if isinstance(error, FileNotFoundError):
        return NoSuchFile(str(error))
    if isinstance(error, UnsupportedError):
        return Unimplemented(str(error))
    return (InvalidProtobuf if "not an ONNX model" in str(error) else InvalidGraph)(str(error))


def of_running(error: Error) -> Error:
    if isinstance(error, UnsupportedError):
        return Unimplemented(str(error))
    return (Fail if isinstance(error, RunError) else InvalidArgument)(str(error))
