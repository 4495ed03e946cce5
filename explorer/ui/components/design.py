"""The Panel design of every component."""

from panel.theme import Design


class BareDesign(Design):
    """Adds no stylesheet. Panel's default design links two in the shadow root of each component."""
