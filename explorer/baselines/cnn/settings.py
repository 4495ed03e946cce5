"""Every hyperparameter of the CNN."""

from dataclasses import dataclass
from math import ceil

from explorer.core.errors import InputError, format_unknown_name

PRECISIONS = ("auto", "float32", "mixed_bfloat16")
_RANGES = {
    "epochs": (1, 10_000),
    "batch_size": (2, 4096),
    "image_size": (8, 256),
    "seed": (0, 2**31 - 1),
    "learning_rate": (1e-8, 1),
    "warmup_share": (0, 0.9),
    "weight_decay": (0, 1),
    "dense_units": (1, 4096),
    "feature_dropout": (0, 0.95),
    "dense_dropout": (0, 0.95),
    "norm_momentum": (0, 0.999),
    "kernel_size": (1, 15),
}


@dataclass(frozen=True)
class Settings:
    """The hyperparameters of the CNN. The defaults were selected on EuroSAT's validation split.

    Parameters
    ----------
    epochs : int, default 80
        The number of passes over the training split. The learning rate schedule spans them all.
    batch_size : int, default 64
        The maximum number of images in a step.
    image_size : int, default 64
        The side of the network's input in pixels, from 8 to 256.
    seed : int, default 0
        The seed of the split, the initial weights, the batches and dropout.
    learning_rate : float, default 0.003
        The peak learning rate, which decays to 0 along a cosine.
    warmup_share : float, default 0.05
        The fraction of the steps spent in linear warm-up.
    weight_decay : float, default 0.05
        Decoupled weight decay, applied to kernels only.
    filters : tuple of int, default (32, 64, 128)
        The number of filters in each convolutional block.
    kernel_size : int, default 3
        The side of a filter, in pixels.
    dense_units : int, default 256
        The width of the dense layer.
    feature_dropout, dense_dropout : float, default 0.05 and 0.2
        The dropout rates before and after the dense layer.
    norm_momentum : float, default 0.9
        The momentum of batch normalisation. It is lowered if an epoch has few steps.
    average_symmetries : bool, default True
        Whether predictions are averaged over the 8 flips and rotations of the image.
    precision : {"auto", "float32", "mixed_bfloat16"}, default "auto"
        The training precision. "auto" selects bfloat16 on Linux with AVX-512 BF16. The saved
        model is always float32.

    Raises
    ------
    InputError
        If a value is out of range.

    Examples
    --------
    >>> from explorer.baselines import cnn
    >>> cnn.Settings(epochs=10, batch_size=32).count_steps_per_epoch(1000)
    32
    """

    epochs: int = 80
    batch_size: int = 64
    image_size: int = 64
    seed: int = 0
    learning_rate: float = 0.003
    warmup_share: float = 0.05
    weight_decay: float = 0.05
    filters: tuple[int, ...] = (32, 64, 128)
    kernel_size: int = 3
    dense_units: int = 256
    feature_dropout: float = 0.05
    dense_dropout: float = 0.2
    norm_momentum: float = 0.9
    average_symmetries: bool = True
    precision: str = "auto"

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}.")
            # Keras seeds and JSON accept only the built-in int, not NumPy integers.
            if isinstance(getattr(Settings, name), int) and not isinstance(value, int):
                raise InputError(f"{name} must be an int, not {value!r}.")
        if not self.filters or min(self.filters) < 1 or 2 ** len(self.filters) > self.image_size:
            raise InputError(
                "filters must be one or more positive counts with 2 ** len(filters) <= "
                f"image_size, got filters={self.filters}, image_size={self.image_size}."
            )
        if self.precision not in PRECISIONS:
            raise InputError(format_unknown_name("precision", self.precision, PRECISIONS))

    def count_steps_per_epoch(self, training_image_count: int) -> int:
        """Return the number of batches in one epoch."""
        return ceil(training_image_count / self.batch_size)

    def compute_norm_momentum(self, training_image_count: int) -> float:
        """Return `norm_momentum`, capped so the moving statistics lag by at most 1/4 epoch."""
        return min(
            self.norm_momentum, max(0.0, 1 - 4 / self.count_steps_per_epoch(training_image_count))
        )
