"""Helpers for declaring commands and options."""

from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup


class _TextParameters:
    """Passes text on as it is. Typer would import pydantic to validate it, which takes 0.08 s."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if parameter.type_descriptor.item_type is str and not parameter.required:
                parameter.process_value = lambda _, value: value
            elif parameter.type_descriptor.annotation is bool and parameter.default is None:
                parameter.default = False  # Typer validates None, but no bool
        return parameters


class TextCommand(_TextParameters, TyperCommand):
    pass


class TextGroup(_TextParameters, TyperGroup):
    pass


def create_option(metavar: str, help_text: str, visible: bool = True, **settings: Any) -> Any:
    return typer.Option(metavar=metavar, help=help_text, hidden=not visible, **settings)
