from dataclasses import replace

import pytest

from explorer.views.common.paging import Page


@pytest.mark.parametrize(("capacity", "length"), [(4, 4), (3, 5), (7, 2), (20, 3)])
@pytest.mark.parametrize("step", [1, -1])
def test_turning_after_resize_skips_no_item(capacity, length, step):
    page = Page(17, capacity, requested_index=2, length=length)
    assert page.start == 2 * length
    expected = set(range(page.start, 17) if step > 0 else range(page.stop))
    for _ in range(17):
        expected -= set(range(page.start, page.stop))
        assert 0 <= page.index < page.count
        page = replace(page, requested_index=page.get_adjacent_index(step), length=capacity)
    assert not expected
