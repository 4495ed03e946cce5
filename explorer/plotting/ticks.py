"""Tick labels that fit the available pixels. Category `i` is centred on position `i`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from explorer.engine.axis import Axis, round_up_step

type Ticks = dict[float, str]

CHARACTER_WIDTH, LINE_HEIGHT = 6.2, 11
"""In pixels, at the small font size."""
_MAX_LINE_LENGTH = 28
_MAX_UNWRAPPED_LENGTH = 14
_MAX_ABBREVIATION_LENGTH = 13
_WORD_BOUNDARY = re.compile(r"(?<=[ _/-])(?=\w)|(?<=[a-z])(?=[A-Z])")


def wrap_label(label: str, max_length: int) -> list[str]:
    """Split a label longer than `max_length` into two lines of the most similar lengths."""
    starts = [match.start() for match in _WORD_BOUNDARY.finditer(label)]
    if len(label) <= max_length or not starts:
        return [label]
    splits = [[label[:start].rstrip(), label[start:]] for start in starts]
    return min(splits, key=lambda lines: max(map(len, lines)))


def truncate_label(label: str, max_length: int) -> str:
    """Cut out the middle, because names often differ only in their last characters."""
    if len(label) <= max_length:
        return label
    tail_length = max(max_length - 1, 0) // 2
    return label[: max(max_length - 1 - tail_length, 1)] + "…" + label[len(label) - tail_length :]


def abbreviate_labels(labels: Sequence[str], max_length: int) -> list[str]:
    """Return the prefix of each label, or both of its ends if the prefix is not unique."""
    prefixes = [
        label if len(label) <= max_length else f"{label[: max_length - 1].rstrip()}…"
        for label in labels
    ]
    return [
        prefix if prefixes.count(prefix) == 1 else truncate_label(label, max_length)
        for label, prefix in zip(labels, prefixes, strict=True)
    ]


def abbreviate_distinctly(names: Sequence[str], max_length: int) -> list[str]:
    """Shorten `names` to `max_length`, eliding the words that they have in common first."""
    if max(map(len, names)) <= max_length:
        return list(names)
    word_lists = [re.findall(r"[^\W_]+[\W_]*|[\W_]+", name) for name in names]
    common_words = set.intersection(*map(set, word_lists)) if len(names) > 1 else set()
    texts = [
        re.sub("…+", "…", "".join("…" if word in common_words else word for word in words))
        for words in word_lists
    ]
    if max(map(len, texts)) > max_length:  # Such as one long word, with a few different digits.
        start = max(_count_common_prefix(texts) - 1, 0)
        suffix_length = _count_common_prefix([text[start + 1 :][::-1] for text in texts])
        texts = [
            "…" * bool(start) + text[start : len(text) - suffix_length] + "…" * bool(suffix_length)
            for text in texts
        ]
    return [truncate_label(text, max_length) for text in texts]


def _count_common_prefix(texts: Sequence[str]) -> int:
    columns = enumerate(zip(*texts, strict=False))
    return next((index for index, column in columns if len(set(column)) > 1), 0)


def build_class_ticks(labels: Sequence[str], length: float) -> Ticks:
    """Return stacked labels for an axis of `length` pixels, wrapped or thinned to fit."""
    pitch = max(length, 1) / max(len(labels), 1)
    can_wrap = pitch >= 2 * LINE_HEIGHT + 2
    ticks: Ticks = {}
    for index in range(0, len(labels), math.ceil(LINE_HEIGHT / pitch)):
        lines = wrap_label(labels[index], _MAX_UNWRAPPED_LENGTH) if can_wrap else [labels[index]]
        ticks[index] = "\n".join(truncate_label(line, _MAX_LINE_LENGTH) for line in lines)
    return ticks


def build_column_ticks(
    labels: Sequence[str], width: float, abbreviate: bool = False
) -> tuple[Ticks, int]:
    """Return the ticks of a horizontal class axis, and their rotation in degrees.

    They are horizontal if each label fits on two lines. `abbreviate` suits a small matrix whose
    rows show the same labels in full.
    """
    pitch = width / len(labels)
    max_length = int(pitch / CHARACTER_WIDTH)
    wrapped = [wrap_label(label, max_length) for label in labels]
    texts = ["\n".join(_abbreviate_word(line, max_length) for line in lines) for lines in wrapped]
    longest = max(len(line) for lines in wrapped if lines != ["Unpredicted"] for line in lines)
    required_length = max(min(6, longest) if abbreviate else longest, 4 * ("Unpredicted" in labels))
    if max_length >= required_length and len({*texts}) == len(texts):
        return dict(enumerate(texts)), 0
    rotation = 90 if pitch < 18 else 35 if pitch < 24 else 30
    # Steeper if the first label would overflow on the left, or if two lines then save height.
    # More width must never cost height, or the row labels would unwrap and take the width back.
    wrapped_length = max(
        len(line) for label in labels for line in wrap_label(label, _MAX_UNWRAPPED_LENGTH)
    )
    should_wrap = pitch >= 34 and wrapped_length <= 0.6 * max(map(len, labels))
    if rotation < 45 and (should_wrap or len(labels[0]) > 20):
        rotation = 45
    texts = abbreviate_labels(labels, _MAX_ABBREVIATION_LENGTH) if abbreviate else list(labels)
    length = width if should_wrap else min(width, 2 * LINE_HEIGHT * len(labels))
    return build_class_ticks(texts, length), rotation


def _abbreviate_word(word: str, max_length: int) -> str:
    return word if len(word) <= max_length else f"{word[: max_length - 2].rstrip('aeiou')}."


def get_bin_edges(axis: Axis) -> np.ndarray:
    """Return the x positions of the bin edges: the feature's values, if the bins are uniform.

    Categories and non-uniform bins are drawn equally wide, with bin `i` centred on `i`.
    """
    widths = np.diff(axis.edges)
    if not axis.categories and np.ptp(widths) < 1e-3 * widths[0]:
        return np.array(axis.edges, float)
    return np.arange(axis.bin_count + 1) - 0.5


def build_bin_ticks(axis: Axis, width: float) -> tuple[Ticks, int]:
    """Return the ticks of `axis` at `get_bin_edges`, and their rotation in degrees."""
    pitch = width / axis.bin_count
    if axis.categories:
        is_rotated = max(map(len, axis.labels)) * CHARACTER_WIDTH + 4 > pitch
        ticks: Ticks = {
            index: truncate_label(label, _MAX_UNWRAPPED_LENGTH) if is_rotated else label
            for index, label in list(enumerate(axis.labels))[:: math.ceil(LINE_HEIGHT / pitch)]
        }
        return ticks, (45 if pitch > 24 else 90) if is_rotated else 0
    edges = get_bin_edges(axis)
    if axis.discrete:
        positions, labels = (edges[:-1] + edges[1:]) / 2, list(axis.labels)
    else:
        positions, labels = edges, [label.replace("-", "−") for label in axis.edge_labels]
    overflow = (max(map(len, labels)) * CHARACTER_WIDTH + 7) * len(labels) / width
    start, step = 0, 1
    if overflow > 1 and axis.discrete and not labels[0][0].isdigit():
        labels = [
            "\n".join(truncate_label(word, int(pitch / 5.8)) for word in re.split("[ _]+", label))
            for label in labels
        ]
    elif overflow > 1:
        step = int(round_up_step(overflow * 1.2))
        if not axis.discrete:  # The shortest labels are the roundest numbers.
            start = min(range(step), key=lambda first: sum(map(len, labels[first::step][:3])))
    return dict(zip(positions[start::step].tolist(), labels[start::step], strict=True)), 0
