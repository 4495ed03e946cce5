"""The public `Dataset`: models' predictions, with their truth and imagery."""

from explorer.dataset.dataset import Dataset
from explorer.dataset.opening import open_dataset

__all__ = ["Dataset", "open_dataset"]
