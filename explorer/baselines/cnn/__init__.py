"""A compact CNN for image classification. Keras is imported on first use."""

from explorer.baselines.cnn.classifier import Classifier, Prediction, load
from explorer.baselines.cnn.image_io import read_image
from explorer.baselines.cnn.patches import Patches, load_patches, split
from explorer.baselines.cnn.run import Run
from explorer.baselines.cnn.settings import Settings
from explorer.baselines.cnn.training import train

__all__ = [
    "Classifier",
    "Patches",
    "Prediction",
    "Run",
    "Settings",
    "load",
    "load_patches",
    "read_image",
    "split",
    "train",
]
