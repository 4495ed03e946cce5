"""A stand-in for `torch.Tensor` with its documented restrictions on conversion to NumPy.

See https://docs.pytorch.org/docs/stable/generated/torch.Tensor.numpy.html
"""

import numpy as np


class FakeTensor:
    def __init__(self, values, dtype=None, device="cuda:0", requires_grad=False):
        values = np.asarray(values)
        self.dtype = f"torch.{dtype or values.dtype}"
        if dtype == "bfloat16":  # the upper half of a float32
            values = (values.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)
        else:
            values = values.astype(dtype or values.dtype)
        self.stored, self.device, self.requires_grad = values, device, requires_grad
        self.shape, self.ndim = values.shape, values.ndim

    def _replace(self, **changes):
        state = {"dtype": self.dtype.removeprefix("torch."), "device": self.device}
        return FakeTensor(self.stored, **state | {"requires_grad": self.requires_grad} | changes)

    def detach(self):
        return self._replace(requires_grad=False)

    def cpu(self):
        return self._replace(device="cpu")

    def float(self):
        return self._replace(dtype="float32")

    def numpy(self):
        if self.device != "cpu":
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad")
        if self.dtype == "torch.bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self.stored

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.numpy(), dtype)

    def __iter__(self):
        dtype = self.dtype.removeprefix("torch.")
        return (FakeTensor(row, dtype, self.device, self.requires_grad) for row in self.stored)
