"""Converts tensors to NumPy arrays by duck typing, without importing their library."""

from typing import Any

import numpy as np

_USER_DEFINED_DTYPE = 2  # `np.dtype.isbuiltin` of the types that TensorFlow and JAX add to NumPy


def to_numpy(value: Any) -> np.ndarray:
    """Return `value` in host memory, which it may share. bfloat16 and float8 become float32."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "shape"):
        items = list(map(to_numpy, value))
        return (np.ma.stack if any(map(np.ma.isMaskedArray, items)) else np.stack)(items)
    if hasattr(value, "detach"):
        # PyTorch's `Tensor.numpy` needs a CPU tensor without gradients, in a dtype of NumPy's.
        value = value.detach().cpu()
        if any(name in str(getattr(value, "dtype", "")) for name in ("bfloat16", "float8")):
            value = value.float()
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy
        value = value.get()
    array = np.asanyarray(value.numpy() if hasattr(value, "numpy") else value)
    return array.astype(np.float32) if array.dtype.isbuiltin == _USER_DEFINED_DTYPE else array
