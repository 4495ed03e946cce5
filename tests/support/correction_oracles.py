"""Whole-scene corrections with NumPy and SciPy, and a simulated model with a biased class."""

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from explorer.core.labels import NO_LABEL

EIGHT_NEIGHBOURS = np.ones((3, 3), int)


def apply_weights(pred, prob, weights):
    weighted = prob * np.array(weights, float)[:, None, None]
    return np.where(pred == NO_LABEL, NO_LABEL, weighted.argmax(axis=0))


def apply_majority(pred, codes, size):
    window = np.ones((size, size), int)
    scores = [
        2 * ndimage.correlate((pred == code).astype(int), window, mode="constant") + (pred == code)
        for code in codes
    ]
    return np.where(np.isin(pred, codes), np.take(codes, np.argmax(scores, axis=0)), pred)


def apply_min_size(pred, codes, min_size):
    labels = np.zeros(pred.shape, int)
    for code in codes:
        class_labels, _ = ndimage.label(pred == code, EIGHT_NEIGHBOURS)
        labels = np.where(class_labels > 0, class_labels + labels.max(), labels)
    is_small = (np.bincount(labels.ravel()) < min_size)[labels] & (labels > 0)
    voters = [((pred == code) & ~is_small).astype(int) for code in codes]
    contacts = [ndimage.correlate(mask, EIGHT_NEIGHBOURS, mode="constant") for mask in voters]
    votes = np.array([np.bincount(labels.ravel(), counts.ravel()) for counts in contacts])
    replacements = np.take(codes, votes.argmax(axis=0))
    return np.where(is_small & votes.any(axis=0)[labels], replacements[labels], pred)


def simulate_tiles(rng, tile_count, side=32, bias=1.0, noise_sigma=0.7):
    """Return the truth and probabilities of 3 classes. `bias` lowers the rare class's logit."""

    def generate_fields(sigma):
        noise = rng.normal(size=(tile_count, 3, side, side))
        fields = ndimage.gaussian_filter(noise, (0, 0, sigma, sigma), mode="wrap")
        return fields / fields.std()

    truth = (generate_fields(3) + np.array([0.4, 0.4, -0.6])[:, None, None]).argmax(axis=1)
    one_hot = truth[:, None] == np.arange(3)[:, None, None]
    logits = rng.uniform(1.5, 3, (tile_count, 1, 1, 1)) * one_hot + generate_fields(noise_sigma)
    logits[:, 2] -= bias
    return truth.astype(np.uint8), softmax(logits, axis=1).astype(np.float32)
