"""Reads STAC documents. Only `child` and `item` links are followed, and no schema is fetched."""

import json
import os
from collections.abc import Iterator, Mapping
from glob import glob
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from explorer.core.errors import InputError
from explorer.io.storage import LOCAL, get_storage, is_path
from explorer.io.urls import Url, is_url, split_url

_MAX_DOCUMENT_BYTES = 256 << 20
_MAX_DOCUMENT_COUNT = 20_000
_NETWORK_SCHEMES = ("http://", "https://", "s3://", "s3a://", "gs://", "az://", "abfs://")


class ItemDocument(NamedTuple):
    content: dict[str, Any]
    """Without links, and with each asset's href resolved to a local path or a `Url`."""
    origin: str


class DocumentReader:
    """Collects the items of one role."""

    def __init__(self, storage_options: Mapping[str, Any] | None) -> None:
        self._options, self._visited = storage_options, set[str]()

    def iter_items(self, value: Any) -> Iterator[ItemDocument]:
        """`value` is a path, a pattern, a `Url` or a pystac object."""
        if is_path(value):
            path = get_storage(value).to_absolute(value)
            matches = [] if is_url(path) or LOCAL.is_file(path) else sorted(glob(path))  # noqa: PTH207
            for match in matches or [path]:
                yield from self._read_document(match, {})
        elif hasattr(value, "get_children"):
            raise InputError("Give a STAC catalogue as its path or URL, or give its items.")
        else:
            for item in [value] if hasattr(value, "assets") else value:
                content = item.to_dict(transform_hrefs=False)
                base = self._resolve_self_link(content, LOCAL.to_absolute("item.json"))
                yield self._resolve_item(content, base, {})._replace(origin=type(value).__name__)

    def _read_document(self, path: str, defaults: Mapping[str, Any]) -> Iterator[ItemDocument]:
        """`defaults` is the `item_assets` of the enclosing collection."""
        if path in self._visited:
            return
        self._visited.add(path)
        if len(self._visited) > _MAX_DOCUMENT_COUNT:
            raise InputError(
                f"{path}: the catalogue exceeds the limit of {_MAX_DOCUMENT_COUNT:,} documents. "
                "Search it, and give the resulting item collection."
            )
        text = get_storage(path).read_text(path, _MAX_DOCUMENT_BYTES)
        try:
            content = json.loads(text)
            if (kind := content["type"]) == "Feature":
                yield self._resolve_item(content, path, defaults)
            elif kind == "FeatureCollection":
                if _find_hrefs(content, "next"):
                    raise InputError(
                        f"{path}: is one page of a longer result, whose 'next' link is not "
                        "followed. Save all the items as one item collection, without that link."
                    )
                for feature in content["features"]:
                    base = self._resolve_self_link(feature, path)
                    yield self._resolve_item(feature, base, defaults)._replace(origin=path)
            else:
                for href in _find_hrefs(content, "child") + _find_hrefs(content, "item"):
                    target = self._resolve_href(href, path)
                    yield from self._read_document(target, content.get("item_assets", defaults))
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{path}: not a STAC item, item collection or catalogue "
                f"({type(error).__name__}: {error})."
            ) from None

    def _resolve_self_link(self, content: Mapping[str, Any], path: str) -> str:
        """The hrefs of an item that is not a file of its own are relative to its `self` link."""
        return next((self._resolve_href(href, path) for href in _find_hrefs(content, "self")), path)

    def _resolve_item(
        self, content: dict[str, Any], base: str, defaults: Mapping[str, Any]
    ) -> ItemDocument:
        assets = {
            key: defaults.get(key, {}) | asset | {"href": self._resolve_href(asset["href"], base)}
            for key, asset in content["assets"].items()
        }
        return ItemDocument(content | {"links": [], "assets": assets}, base)

    def _resolve_href(self, href: str, base: str) -> str:
        if isinstance(base, Url):
            if not is_url(href):  # urljoin knows only some schemes, of which s3 is not one
                scheme, _, location = base.storage.to_href(base).partition("://")
                href = f"{scheme}://{urljoin(f'http://{location}', href).partition('://')[2]}"
            if not href.lower().startswith((*_NETWORK_SCHEMES, split_url(base).scheme)):
                raise InputError(
                    f"{base}: names {split_url(href).public_text}, which is not a network URL."
                )
            return base.storage.resolve_link(href)
        if href.startswith("file://"):
            from urllib.request import url2pathname

            return url2pathname(urlsplit(href).path)
        if is_url(href):
            return get_storage(href, self._options).to_absolute(href)
        return LOCAL.to_absolute(os.path.join(LOCAL.split(base)[0], href))  # noqa: PTH118


def _find_hrefs(content: Mapping[str, Any], relation: str) -> list[str]:
    return [link["href"] for link in content.get("links", ()) if link.get("rel") == relation]
