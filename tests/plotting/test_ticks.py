import numpy as np
import pytest

import explorer
from explorer.core.legend import ClassStyle, Legend
from explorer.plotting.matrix import format_cell_counts, plot_matrix
from explorer.plotting.rendering import get_plot_options
from explorer.plotting.style import get_legend_entries
from explorer.plotting.ticks import (
    abbreviate_distinctly,
    abbreviate_labels,
    build_class_ticks,
    wrap_label,
)
from explorer.state import State
from explorer.views.content import to_plain_text
from explorer.views.tile.panes import TilePanes

NAMES = ["Forest", "HerbaceousVegetation", "Herbaceous vegetation", "Deciduous and mixed forest"]


def remove_whitespace(texts):
    return ["".join(text.split()) for text in texts]


@pytest.mark.parametrize("size", [(70, 50), (110, 90), (170, 140), (300, 240), (900, 700)])
def test_matrix_ticks_show_full_class_names_at_any_size(size):
    legend = Legend.from_codes([], dict(enumerate(map(ClassStyle, NAMES))))
    options = get_plot_options(plot_matrix(np.eye(4, 5, dtype=int), legend, size=size))
    assert (
        remove_whitespace(dict(options["xticks"]).values())
        == remove_whitespace(dict(options["yticks"]).values())
        == remove_whitespace(NAMES)
    )


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("HerbaceousVegetation", ["Herbaceous", "Vegetation"]),
        ("Deciduous and mixed forest", ["Deciduous and", "mixed forest"]),
        ("logistic_regression_pred", ["logistic_", "regression_pred"]),
        ("Landwirtschaftsfläche", ["Landwirtschaftsfläche"]),
        ("SeaLake", ["SeaLake"]),
    ],
)
def test_names_wrap_at_word_boundaries(name, lines):
    assert wrap_label(name, 14) == lines


def test_ticks_wrap_only_in_tall_rows():
    assert build_class_ticks(NAMES, 100)[1] == "Herbaceous\nVegetation"
    assert build_class_ticks(NAMES, 80)[1] == "HerbaceousVegetation"
    assert list(build_class_ticks(NAMES, 30)) == [0, 2]


def test_long_tick_is_truncated():
    assert len(build_class_ticks(["x" * 500], 100)[0]) == 28


def test_abbreviations_keep_prefix_unless_ambiguous():
    names = ["HerbaceousVegetation", "Cropland, irrigated", "Cropland, rainfed"]
    assert abbreviate_labels(names, 11) == ["Herbaceous…", "Cropl…gated", "Cropl…infed"]


@pytest.mark.parametrize(
    "template",
    [
        "S2A_MSIL2A_T30NXM_{}_20210304_labels",
        "sentinelchip{}preprocessed",
        "scene_2021_r{}c7_final",
    ],
)
def test_captions_keep_the_characters_that_differ(template):
    numbers = ["103", "117", "245"]
    captions = abbreviate_distinctly([template.format(number) for number in numbers], 11)
    assert max(map(len, captions)) <= 11
    assert all(number in caption for number, caption in zip(numbers, captions, strict=True))


def test_counts_are_abbreviated_to_fit_cells():
    counts = np.array([845, 4_173, 9_990, 55_712])
    assert format_cell_counts(counts, 60) == ["845", "4,173", "9,990", "55,712"]
    assert format_cell_counts(counts, 32) == ["845", "4,173", "9,990", "55.7k"]
    assert format_cell_counts(counts, 24) == ["845", "4.2k", "10k", "56k"]


def test_tile_panes_share_one_legend_for_many_classes():
    truth = np.arange(64).reshape(8, 8) % 7
    view = TilePanes(State(explorer.open_dataset(truth=truth, pred=truth // 2)))
    panes, key = view.draw(view.compute(view.state.get_snapshot()))
    assert not any(get_legend_entries(pane.element) for pane in panes[1:3])
    assert to_plain_text(key.paragraphs[0]).split()[1::2] == list("0123456")
