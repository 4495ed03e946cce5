"""Keras, imported on first use."""

import os
from pathlib import Path

from explorer.core.errors import import_optional_dependency

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import_optional_dependency("tensorflow", "cnn")
keras = import_optional_dependency("keras", "cnn")


def resolve_precision(precision: str) -> str:
    """Resolve "auto" to bfloat16 only if the CPU supports it, since emulation is far slower."""
    if precision != "auto":
        return precision
    cpuinfo_path = Path("/proc/cpuinfo")
    return (
        "mixed_bfloat16"
        if cpuinfo_path.exists() and "avx512_bf16" in cpuinfo_path.read_text()
        else "float32"
    )
