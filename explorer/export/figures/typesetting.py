"""Compiles document.typ with Typst, to PDF, PNG or SVG."""

import json
import struct
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import matplotlib
import typst

from explorer.core.version import PRODUCT_NAME, __version__
from explorer.export.figures.nodes import Node
from explorer.export.figures.plots import get_font_families, get_font_scale
from explorer.plotting import theme
from explorer.plotting.mpl.artists import to_printable

_PRODUCT = f"{PRODUCT_NAME} {__version__}"
_PNG_HEADER_LENGTH = 33


def measure_heights(nodes: Sequence[tuple[Node, float]]) -> list[float]:
    """Return the height of each (node, width)."""
    compiler = _create_compiler({"mode": "measure", "body": nodes})
    return json.loads(compiler.query("<heights>", field="value", one=True))


def compile_document(document: Node, suffix: str, dpi: float = 300) -> bytes:
    """Return the file's content. `document` overrides the fields that document.typ reads."""
    document = document | {"is_svg": suffix == "svg"}
    options: Any = {"format": suffix, "ppi": dpi, "pdf_tags": False}
    content: Any = _create_compiler(document).compile(**options)
    description = to_printable(document.get("description", ""))
    if suffix == "svg":
        positions = json.loads(_create_compiler(document).query("<position>", field="value"))
        return _complete_svg(content.decode(), positions, description).encode()
    return _add_png_metadata(content, dpi, description) if suffix == "png" else content


@cache
def _load_fonts() -> typst.Fonts:
    bundled_directory = Path(matplotlib.get_data_path(), "fonts", "ttf")
    return typst.Fonts(include_embedded_fonts=False, font_paths=[bundled_directory])


def _create_compiler(document: Node) -> typst.Compiler:
    """Return a compiler for one call, after which it no longer has the in-memory files."""
    data = {
        "scale": 1,
        "is_svg": False,
        "product": _PRODUCT,
        "fonts": get_font_families(),
        "font_scale": get_font_scale(),
        "colours": {"faint": theme.FAINT, "rule": theme.RULE},
        **document,
        **{name: to_printable(document.get(name, "")) for name in ("title", "description")},
    }
    files: Any = {
        "main.typ": Path(__file__).with_name("document.typ").read_bytes(),
        "data.json": json.dumps(data, default=float).encode(),
    }
    return typst.Compiler(files, font_paths=_load_fonts(), ignore_system_fonts=True)


def _complete_svg(svg: str, positions: list[Node], description: str) -> str:
    """Add the plots and the text at the `positions` that Typst reported, in points."""
    items: list[Node] = []
    for item in positions:
        if item.get("separator") is not None and abs(item["y"] - items[-1]["y"]) < 1:
            items[-1]["text"] += item["separator"] + item["text"]
        else:
            items.append(item)
    elements = [
        f'<g transform="translate({item["x"]:.2f} {item["y"]:.2f})">{item["svg"]}</g>'
        if "svg" in item
        else f'<text x="{item["x"]:.2f}" y="{item["y"] + item["size"]:.2f}" '
        f'font-size="{item["size"]:.2f}" font-weight="{700 if item["bold"] else 400}" '
        f'fill="{item["colour"]}">{escape(item["text"])}</text>'
        for item in items
    ]
    families = quoteattr(", ".join([*get_font_families(), "sans-serif"]))
    return (
        f"{svg[: svg.rindex('</svg>')]}<desc>{escape(description)} {_PRODUCT}.</desc>\n"
        f"<g font-family={families}>\n{'\n'.join(elements)}\n</g></svg>\n"
    )


def _add_png_metadata(png: bytes, dpi: float, description: str) -> bytes:
    """Insert chunks after the header. Pillow would have to compress the image again."""
    pixels_per_metre = round(dpi / 0.0254)
    chunks = [
        b"pHYs" + struct.pack(">IIB", pixels_per_metre, pixels_per_metre, 1),
        f"iTXtSoftware\0\0\0\0\0{_PRODUCT}".encode(),
        f"iTXtDescription\0\0\0\0\0{description}".encode(),
    ]
    encoded = b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return png[:_PNG_HEADER_LENGTH] + encoded + png[_PNG_HEADER_LENGTH:]
