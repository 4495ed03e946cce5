"""Pagination of thumbnails and of table rows."""

import math
from dataclasses import dataclass
from typing import Any

import param

from explorer.views.base import View
from explorer.views.controls import Control, build_pager

ROWS_PER_PAGE = 100


@dataclass(frozen=True)
class Page:
    """One page of `item_count` items, which starts at the same item whatever its `capacity`."""

    item_count: int
    capacity: int
    requested_index: int
    length: int | None
    """The capacity when the page was chosen, which `requested_index` refers to; None if equal."""

    @property
    def _stride(self) -> int:
        return (self.requested_index and self.length) or self.capacity

    @property
    def start(self) -> int:
        last_index = max(self.item_count - 1, 0) // self._stride
        return min(self.requested_index, last_index) * self._stride

    @property
    def stop(self) -> int:
        return min(self.start + self.capacity, self.item_count)

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def index(self) -> int:
        """The number of pages of `capacity` items before this one."""
        return math.ceil(self.start / self.capacity)

    @property
    def count(self) -> int:
        return self.index + max(math.ceil((self.item_count - self.start) / self.capacity), 1)

    def get_adjacent_index(self, step: int) -> int:
        """Return the index of the next (1) or previous (-1) page of `capacity` items."""
        index = self.start // self.capacity + 1 if step > 0 else self.index - 1
        return min(max(index, 0), max(self.item_count - 1, 0) // self.capacity)

    def format_range(self) -> str:
        return f"{self.start + 1:,} to {self.stop:,} of {self.item_count:,}"


class PagedView(View):
    """A view that lists `ROWS_PER_PAGE` rows at a time.

    A subclass implements `count_rows`, draws `rows[self.get_page(result).rows]`, includes
    `build_page_controls` in its controls, and passes unknown actions to `super().on_action`.
    """

    page = param.Integer(0, bounds=(0, None), doc="The index of the open page of rows.")
    page_key = param.String("", doc="The `get_list_key` that `page` applies to; empty for any.")

    def count_rows(self, result: Any) -> int:
        raise NotImplementedError

    def get_list_key(self, result: Any) -> str:
        """Return a short key of the list. A list with another key opens at its first page."""
        return str(self.count_rows(result))

    def get_page(self, result: Any) -> Page:
        index = self.page if self.page_key in ("", self.get_list_key(result)) else 0
        return Page(self.count_rows(result), ROWS_PER_PAGE, index, None)

    def build_page_controls(self, result: Any) -> list[Control]:
        """Return the pager, or an empty list if `result` is None or has one page."""
        if result is None or (page := self.get_page(result)).count == 1:
            return []
        return build_pager("page", page.index, page.count)

    def format_page_range(self, result: Any) -> str:
        """Return text such as "Rows 1 to 100 of 250" for a figure, which has no pager."""
        page = self.get_page(result)
        return f"Rows {page.format_range()}" if self.is_export and page.count > 1 else ""

    def on_action(self, action: str) -> None:
        if action not in ("previous", "next"):
            super().on_action(action)
        elif self.result is not None:
            index = self.get_page(self.result).get_adjacent_index(1 if action == "next" else -1)
            self.param.update(page=index, page_key=self.get_list_key(self.result))
