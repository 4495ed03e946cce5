"""A PlotPane reports the frame size that the browser measures."""

import holoviews as hv

from explorer.ui.plots.pane import PlotPane
from explorer.views.content import Plot


def test_resize_is_reported_and_does_not_oscillate():
    gestures = []
    plot = PlotPane(
        Plot("dots", hv.Points([(0.5, 0.5)])), lambda *gesture: gestures.append(gesture)
    )

    def set_browser_sizes(**sizes):
        for name, value in sizes.items():
            plot.figure.set_from_json(name, value)

    set_browser_sizes(outer_width=340, inner_width=300, inner_height=200)
    assert gestures == [("on_resize", "dots", (300, 200))]
    for height in (180, 200, 180):
        set_browser_sizes(inner_height=height)
    assert [size for *_, size in gestures] == [(300, 200), (300, 180)]
    set_browser_sizes(outer_height=260, inner_height=200)
    assert gestures[-1] == ("on_resize", "dots", (300, 200))

    for height in (234, 260) * 10:  # The card's heading wraps and unwraps.
        set_browser_sizes(outer_height=height, inner_height=height - 60)
    assert len(gestures) < 10
