"""Lets zarr read a `RemoteStore`, which treats only "not found" as an absent chunk."""

import asyncio
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store

from explorer.io.cubes.stores import RemoteStore


class StoreAdapter(Store):
    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, store: RemoteStore) -> None:
        super().__init__(read_only=True)
        self._store = store

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if byte_range is None:
            content = await asyncio.to_thread(self._store.read_bytes, key)
        else:
            content = await asyncio.to_thread(self._store.read_slice, key, _to_slice(byte_range))
        return None if content is None else prototype.buffer.from_bytes(content)

    async def get_partial_values(self, prototype: Any, key_ranges: Any) -> Any:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._store.read_bytes, key) is not None

    def _raise_unsupported(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError("The store supports neither writing nor listing.")

    set = delete = list = list_prefix = list_dir = _raise_unsupported


def _to_slice(byte_range: Any) -> slice:
    if isinstance(byte_range, RangeByteRequest):
        return slice(byte_range.start, byte_range.end)
    is_offset = isinstance(byte_range, OffsetByteRequest)
    return slice(byte_range.offset if is_offset else -byte_range.suffix, None)
