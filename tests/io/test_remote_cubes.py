"""Zarr over HTTP, from a server on loopback that lists no directory."""

import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import formats
from support.cubes import create_cube, write_cube

from explorer import InputError, open_dataset
from explorer.io import storage

CUBE = create_cube()
CUBE.prediction[:16, :16] = 0  # the fill value, so this chunk is not stored
EXPECTED = formats.count_pairs(CUBE.label.values, CUBE.prediction.values, [0, 1, 2])
CHUNK_PATH = "/cube.zarr/prediction/c/1/1"


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            server.requests[path] += 1
            file = tmp_path / path.lstrip("/")
            status = next(server.failures.get(path, iter(())), 200 if file.is_file() else 404)
            status = status if query == server.query else 403
            content = file.read_bytes() if status == 200 else b""
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(storage, "_RETRY_WAIT_SECONDS", 0)
    write_cube(CUBE.chunk(y=16, x=16), tmp_path / "cube.zarr")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.failures, server.query = Counter(), {}, ""
        server.url = f"http://127.0.0.1:{server.server_port}/cube.zarr"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_each_chunk_is_fetched_once(server, tmp_path, zarr_format):
    write_cube(CUBE.chunk(y=20, x=20), tmp_path / "cube.zarr", zarr_format=zarr_format)
    assert formats.get_matrix(open_dataset(server.url, tile_size=16)) == EXPECTED
    counts = [n for path, n in server.requests.items() if "/label/" in path and path[-1].isdigit()]
    assert counts == [1] * 6


def test_sharded_store(server, tmp_path):
    encoding = {name: {"chunks": (8, 8), "shards": (16, 16)} for name in CUBE.data_vars}
    write_cube(CUBE, tmp_path / "cube.zarr", encoding=encoding)
    inputs = {"truth": f"{server.url}#label", "pred": f"net={server.url}#prediction"}
    assert formats.get_matrix(open_dataset(**inputs), "net") == EXPECTED
    server.failures[CHUNK_PATH] = iter(lambda: 403, None)
    assert list(open_dataset(**inputs, tile_size=16).model().skipped) == ["cube_r1c1"]


def test_transient_failure_is_retried(server):
    server.failures[CHUNK_PATH] = iter([503, 500])
    assert formats.get_matrix(open_dataset(server.url)) == EXPECTED


@pytest.mark.parametrize("status", [403, 500])
def test_failed_chunk_skips_its_tile_and_hides_the_signature(server, status):
    server.failures[CHUNK_PATH], server.query = iter(lambda: status, None), "sig=secret"
    data, truth = open_dataset(f"{server.url}?sig=secret", tile_size=16), CUBE.label.values.copy()
    truth[16:32, 16:32] = 255
    assert formats.get_matrix(data) == formats.count_pairs(truth, CUBE.prediction.values, [0, 1, 2])
    reason, (source,) = data.model().skipped["cube_r1c1"], data.sources
    assert f"{server.url}/prediction/c/1/1" in reason and str(status) in reason
    assert "secret" not in repr((reason, data.notes, source.location, source.descriptions))
    server.failures.clear()
    assert formats.get_matrix(open_dataset(f"{server.url}?sig=secret", tile_size=16)) == EXPECTED


def test_missing_store_and_missing_listing_are_named(server, tmp_path):
    with pytest.raises(InputError, match=r"absent\.zarr: no such Zarr store"):
        open_dataset(server.url.replace("cube", "absent"))
    write_cube(CUBE, tmp_path / "cube.zarr", consolidated=False)
    with pytest.raises(InputError, match="has no consolidated metadata"):
        open_dataset(server.url)
