"""Inputs behind HTTP, served by the test on loopback."""

import base64
import io
import pickle
import socket
import traceback
import zipfile

import numpy as np
import pytest
import xarray as xr
from support import formats, stac_items
from support.http_server import FileServer

from explorer import InputError, open_dataset
from explorer.export.provenance import generate_python_code
from explorer.io import storage
from explorer.io.urls import split_url
from explorer.state import State

CODES = [0, 1, 2]
TRUTH, PRED = np.random.default_rng(0).integers(0, 3, (2, 600, 1100), np.uint8)
EXPECTED_MATRIX = formats.count_pairs(TRUTH, PRED, CODES)
SECRET = "hunter2secret"
QUERY = f"sig={SECRET}%2F%3D&custom={SECRET}"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_RETRY_WAIT_SECONDS", 0.001)
    for name, values in (("truth", TRUTH), ("map", PRED)):
        formats.write_tif(tmp_path / f"www/{name}.tif", values, driver="COG", compress="none")
    with FileServer(tmp_path / "www") as server:
        server.root = tmp_path / "www"
        server.inputs = {"truth": f"{server.url}/truth.tif", "pred": f"{server.url}/map.tif"}
        yield server


def get_range_start(handler):
    return int(handler.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")[0])


@pytest.mark.parametrize("has_ranges", [True, False])
def test_only_named_urls_are_read_and_each_byte_once(server, has_ranges):
    server.has_ranges = has_ranges
    data = open_dataset(**server.inputs)
    assert formats.get_matrix(data, "map") == EXPECTED_MATRIX
    assert {path for _, path in server.requests} == {"/truth.tif", "/map.tif"}
    assert sum(server.body_sizes) <= sum(path.stat().st_size for path in server.root.iterdir())


def test_every_role_and_pattern(server):
    server.has_listing = True
    for day, value in (("2021-03-01", 1), ("2021-04-01", 0)):
        for band, level in (("red", 100), ("nir", 300)):
            formats.write_tif(server.root / f"s2/{day}/{band}.tif", np.full((9, 9), level, "u2"))
        formats.write_tif(server.root / f"clouds/{day}.tif", np.full((9, 9), value, "u1"))
    formats.write_tif(server.root / "small.tif", TRUTH[:9, :9])
    formats.write_tif(server.root / "half map.tif", np.full((9, 9), 0.5, "f4"))
    data = open_dataset(
        truth=f"{server.url}/small.tif",
        pred=f"net={server.url}/map.tif?{QUERY}",
        image=f"{server.url}/s2/*/*.tif",
        clouds=f"{server.url}/clouds/",
        confidence=f"{server.url}/half map.tif",
        layers={"slope": f"{server.url}/half%20map.tif"},
    )
    where = "cloudy_dates == 1 and ndvi > 0.49 and slope == 0.5 and confidence == 0.5"
    assert data.model().schema.dates == ("2021_03_01", "2021_04_01")
    expected = formats.count_pairs(TRUTH[:9, :9], PRED[:9, :9], CODES)
    assert formats.get_matrix(data, "net", where) == expected


def test_transient_failures_are_retried(server, caplog):
    attempts = []

    def fail_first_attempt(handler):
        attempts.append((handler.command, handler.path, handler.headers.get("Range")))
        return 503 if attempts.count(attempts[-1]) == 1 else None

    server.get_failure = fail_first_attempt
    data = open_dataset(**{role: f"{url}?{QUERY}" for role, url in server.inputs.items()})
    assert formats.get_matrix(data) == EXPECTED_MATRIX
    assert "retrying" in caplog.text and SECRET not in caplog.text


@pytest.mark.parametrize("status", [403, 404, 503])
def test_failed_read_is_a_skipped_tile_and_is_not_cached(server, status):
    last_block_start = (server.root / "map.tif").stat().st_size - 300_000
    server.get_failure = lambda handler: (
        status if "map" in handler.path and get_range_start(handler) > last_block_start else 0
    )
    model = open_dataset(**server.inputs).model()
    assert list(model.skipped) == ["truth_r0c1"]
    assert f"{server.url}/map.tif: cannot be read" in model.skipped["truth_r0c1"]
    assert not model.count_matrix(None)[:, -1].any()  # no pixel is unpredicted
    server.get_failure = lambda handler: None
    assert formats.get_matrix(open_dataset(**server.inputs)) == EXPECTED_MATRIX


@pytest.mark.parametrize("has_etags", [True, False])
def test_replaced_file_of_equal_size_is_read_again(server, has_etags):
    server.has_etags = has_etags
    assert formats.get_matrix(open_dataset(**server.inputs)) == EXPECTED_MATRIX
    formats.write_tif(server.root / "map.tif", TRUTH, driver="COG", compress="none")
    assert open_dataset(**server.inputs).confusion().accuracy == 1


def test_new_signature_keeps_the_cache_key_and_another_query_does_not(server):
    def get_cache_key(query):
        (source,) = open_dataset(
            **server.inputs | {"pred": f"{server.url}/map.tif?{query}"}
        ).sources
        return source.identity, pickle.loads(pickle.dumps(source)).get_fingerprints(source.tiles)

    key = get_cache_key("run=1&X-Amz-Signature=a")
    assert key == get_cache_key("run=1&X-Amz-Signature=b") != get_cache_key("run=2")


@pytest.mark.parametrize("keyword", ["data", "truth", "pred", "image", "config"])
@pytest.mark.parametrize("failure", ["closed port", 403, 404])
def test_unreachable_url_is_named_without_its_secrets(server, keyword, failure):
    server.get_failure = lambda handler: failure if "absent" in handler.path else None
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))  # bound, and not listening
        port = closed_socket.getsockname()[1] if failure == "closed port" else server.server_port
        location = f"127.0.0.1:{port}/absent.{'json' if keyword == 'image' else 'tif'}"
        inputs = {} if keyword == "data" else dict(server.inputs)
        inputs[keyword] = f"http://user:{SECRET}@{location}?{QUERY}"
        with pytest.raises(InputError, match=f"http://{location}: ") as raised:
            open_dataset(**inputs)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("url", "public_text"),
    [
        ("s3://key:a/b+c@bucket/map.tif", "s3://bucket/map.tif"),
        ("https://me@example.org:p@ss@host/map.tif?sig=a@b", "https://host/map.tif"),
        ("https://host:8000/map@2x.tif?sig=1#label", "https://host:8000/map@2x.tif#label"),
        ("http://[::1]:8000/map@2x.tif", "http://[::1]:8000/map@2x.tif"),
    ],
)
def test_split_url(url, public_text):
    assert split_url(url).public_text == public_text


@pytest.mark.parametrize("name", ["map.png", "map.npy", "plots.gpkg"])
def test_unsupported_remote_format_is_refused(server, name):
    (server.root / name).write_bytes(b"content")
    with pytest.raises(InputError, match=f"{server.url}/{name}: .* must be a"):
        open_dataset(**server.inputs | {"truth": f"{server.url}/{name}"})


def read_contents(path):
    content = path.read_bytes() if path.is_file() else b""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.parametrize("kind", ["cog", "toml", "stac", "table", "tile", "directory", "zarr"])
def test_no_output_holds_a_secret(server, kind, run_cli, tmp_path, monkeypatch, caplog):
    def sign_url(name):
        return f"http://user:{SECRET}@127.0.0.1:{server.server_port}/{name}?{QUERY}"

    def check_credentials(handler):
        expected = f"Basic {base64.b64encode(f'user:{SECRET}'.encode()).decode()}"
        is_signed = f"sig={SECRET}" in handler.path
        return None if is_signed and handler.headers["Authorization"] == expected else 403

    output_directory, labels = tmp_path / "output", TRUTH[:20, :20]
    monkeypatch.setenv("LCEXPLORE_CACHE", str(output_directory / "cache"))
    server.get_failure, server.has_listing = check_credentials, kind == "directory"
    formats.write_tif(server.root / "small.tif", labels)
    formats.write_tif(server.root / "coarse.tif", labels, formats.make_transform(size=20))
    formats.write_npz(server.root / "net/a.npz", gt=labels, pred=labels)
    formats.write_text(server.root / "net/broken.npz", "not an archive")
    formats.write_text(server.root / "run.csv", "path,label,pred\na.png,0,0\nb.png,1,0\n")
    xr.Dataset(dict.fromkeys(("label", "pred"), (("y", "x"), labels))).to_zarr(
        server.root / "cube.zarr"
    )
    rasters = {"truth": sign_url("small.tif"), "pred": sign_url("coarse.tif")}
    formats.write_text(server.root / "tiles.csv", "tile,region\nsmall,north\n")
    lines = [f'tile_metadata = "{sign_url("tiles.csv")}"', "[paths]"]
    lines += [f'{role} = "{url}"' for role, url in rasters.items()]
    item = stac_items.create_item("a", "2021-03-01", {"red": {"href": sign_url("coarse.tif")}})
    stac_items.write_json(server.root / "item.json", item)
    inputs = {
        "cog": rasters | {"pred": f"net={rasters['pred']}"},
        "toml": {"data": formats.write_text(tmp_path / "input/dataset.toml", "\n".join(lines))},
        "stac": rasters | {"image": sign_url("item.json")},
        "zarr": {
            "truth": f"{sign_url('cube.zarr')}#label",
            "pred": f"{sign_url('cube.zarr')}#pred",
        },
        "table": {"data": sign_url("run.csv")},
        "tile": {"data": sign_url("net/a.npz")},
        "directory": {"data": sign_url("net")},
    }[kind]
    arguments = [v if k == "data" else f"--{k}={v}" for k, v in inputs.items()]
    data = open_dataset(**inputs)
    texts = [generate_python_code(State(data)), data.name, repr(data), repr(data.sources)]
    for command in (
        ["inspect"],
        ["inspect", "--json"],
        ["inspect", "--toml"],
        ["metrics", "--json"],
        ["export", "-o", output_directory / "export"],
        *([["report", "-o", output_directory / "report.html"]] * (kind == "stac")),
    ):
        result = run_cli(*command, *arguments)
        assert result.exit_code == 0, result.stderr
        texts += [result.stdout, result.stderr]
    assert f"127.0.0.1:{server.server_port}" in "".join(texts)
    assert SECRET not in "".join([*texts, caplog.text])
    for path in output_directory.rglob("*"):
        assert SECRET not in path.name and SECRET.encode() not in read_contents(path)
