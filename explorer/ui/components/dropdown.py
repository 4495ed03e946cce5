"""A button that opens a menu of other components."""

from typing import ClassVar

import param
from panel.custom import Children, JSComponent

from explorer.views.common.html import STYLE


class Dropdown(JSComponent):
    """Closes after a click outside it, or on one of its buttons."""

    label = param.String("")
    objects = Children()

    _esm = "dropdown.js"
    _stylesheets: ClassVar[list[str]] = [STYLE]
