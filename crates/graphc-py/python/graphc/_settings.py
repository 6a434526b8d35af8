"""ONNX Runtime's settings. One that could change a result is honoured or refused."""

from enum import IntEnum
from typing import NoReturn

from ._errors import InvalidArgument, Unimplemented
from ._native import StopFlag

FLUSH_DENORMALS = "session.set_denormal_as_zero"

# The entries that would change results and that graphc lacks, with the values that ask for nothing.
_REFUSED_ENTRIES = {
    "mlas.enable_gemm_fastmath_arm64_bfloat16": ("0",),
    "optimization.enable_gelu_approximation": ("0",),
    "session.load_model_format": ("", "ONNX"),
    "session.model_external_initializers_file_folder_path": ("",),
    "session.qdq_matmulnbits_accuracy_level": ("0", "1"),
}


class GraphOptimizationLevel(IntEnum):
    """For `SessionOptions`. graphc optimises alike at every level."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """For `SessionOptions`. graphc runs one kernel at a time in either mode."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """For `SessionOptions`. graphc has one order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class SessionOptions:
    """graphc heeds `intra_op_num_threads`, the overrides of dimensions and the flushing of denormals.

    Any other attribute may be set, and has no effect.
    """

    inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = True
    enable_profiling = use_deterministic_compute = False
    log_severity_level, log_verbosity_level, logid = -1, 0, ""
    optimized_model_filepath, profile_file_prefix = "", "onnxruntime_profile_"

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self._dims: dict[str, int] = {}
        self._entries: dict[str, str] = {}

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Pin a named dimension, if the model has it."""
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        if value not in _REFUSED_ENTRIES.get(key, (value,)):
            raise Unimplemented(f"graphc has no `{key}` of {value!r}, which would change results")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> NoReturn:
        raise Unimplemented("graphc pins dimensions by name, and not by denotation")

    def add_initializer(self, *names_and_values: object) -> NoReturn:
        raise Unimplemented("graphc takes weights from the model's files alone")

    add_external_initializers = add_initializer

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise Unimplemented("graphc has no custom operators")


class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that have these options."""

    log_severity_level, log_verbosity_level, logid = -1, 0, ""
    only_execute_path_to_fetches = False

    def __init__(self) -> None:
        self._stop = StopFlag()
        self._entries: dict[str, str] = {}

    @property
    def terminate(self) -> bool:
        return self._stop.is_set

    @terminate.setter
    def terminate(self, on: bool) -> None:
        self._stop.set(bool(on))

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        raise Unimplemented("graphc has no adapters")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f"there is no entry `{key}`")
    return entries[key]
