"""A figure whose denominator differs from that of its neighbours states it."""

import numpy as np
import pytest
from support.native_datasets import open_models
from support.oracle import read_pixels, write_tiles
from support.views import render_plots, render_texts

import explorer
from explorer.plotting.style import get_legend_entries
from explorer.state import State
from explorer.views.accuracy.probabilities import ReviewThreshold
from explorer.views.conditions.cloud_effects import CloudGrid, CloudRanking
from explorer.views.context.superpixels import Votes
from explorer.views.edges.boundary_distance import BoundaryDistance
from explorer.views.edges.shift import ConstantShift
from explorer.views.explore.matrix import Matrix
from explorer.views.findings.findings import Findings


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_tiles(tmp_path_factory.mktemp("denominators") / "model", 3, shape=(16, 16))


def render_text(view):
    return " ".join(render_texts(view))


def test_selected_errors_are_fractions_of_scope_and_of_dataset(tmp_path):
    tiles = [([0, 0, 0, 1], [1, 0, 0, 0]), ([0, 0, 0, 0, 1, 1], [1, 1, 1, 1, 0, 0])]
    state = State(open_models(tmp_path, a=tiles), where="tile == 't0' and truth == 0")
    assert "50.0% of 2 errors in scope (12.5% of all 8)." in render_text(Matrix(state))
    state.where = "tile == 't0'"
    assert "2 errors: 50.0% of 4 pixels in scope." in render_text(Matrix(state))


def test_review_threshold_counts_pixels_without_confidence(tmp_path):
    confidence = np.array([[0.6, 0.7, 0.75, 0.9]], np.float32)
    labels = [0, 0, 0, 1], [0, 0, 0, 0]
    data = open_models(tmp_path, a=[(*labels, np.stack([confidence, 1 - confidence])), labels])
    text = render_text(ReviewThreshold(State(data)))
    assert "sends 3 for review: 75.0% (too few blocks) of 4 pixels with a confidence" in text
    assert "Counting the 4 without a confidence, it sends 37.5% of 8 pixels." in text


def test_registration_states_its_pixel_count(tmp_path):
    truth = np.random.default_rng(0).integers(2, size=(20, 20))
    pred = np.pad(truth[2:-2, 2:-2], 2, constant_values=-1)
    # Offsets of up to 3 pixels leave 10 x 10 of the 16 x 16 predicted pixels.
    text = render_text(ConstantShift(State(open_models(tmp_path, a=[(truth, pred)]))))
    assert "over the 100 pixels with a prediction at every offset" in text


def test_views_that_ignore_clauses_say_so(directory):
    state = State(explorer.open_dataset(directory), where="cloudy_apr == 1")
    assert "Over the whole dataset, not the selection" in render_text(Findings(state))
    for view_type in (CloudGrid, CloudRanking):
        assert "cloud clauses are ignored" in render_text(view_type(state))


def test_distance_profile_and_superpixels_state_their_counts(directory):
    pixels = read_pixels(directory)
    state = State(explorer.open_dataset(directory), where="truth == 1")
    error_count = np.sum((pixels["truth"] == 1) & (pixels["pred"] != 1))
    entries = get_legend_entries(render_plots(BoundaryDistance(state))["distances"])
    assert entries[1].label == f"% of {error_count} errors"
    assert f"scope's {len(pixels['truth']):,} pixels with imagery" in render_text(Votes(state))
