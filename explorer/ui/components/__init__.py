"""Panel and Bokeh components that render views in a browser."""
