"""Panel widgets for the control descriptors of `explorer.views.controls`."""
