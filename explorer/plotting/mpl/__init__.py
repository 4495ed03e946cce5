"""Styles plots for HoloViews' Matplotlib backend. Imported only when that backend is in use."""

# The first backend to be imported becomes HoloViews' current one.
import holoviews.plotting.bokeh  # noqa: F401
