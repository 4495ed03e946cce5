"""One subpackage per tab. A `base.View` subclass appears at the grid positions in its `places`."""
