"""Data at an s3:// URL, served by a mock that the test starts on loopback."""

import io
import json
import logging
import os
import pickle

import numpy as np
import pytest
from support import formats, stac_items
from support.cubes import create_cube, write_cube

from explorer import InputError, open_dataset
from explorer.io import storage
from explorer.io.cubes import stores

LABELS = np.array([[0, 1, 1]])


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """A client for the mock, and the options that reach it and nothing else."""
    import boto3
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, str(tmp_path_factory.mktemp("aws") / "absent"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = {"endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
        region = {"region_name": "us-east-1"}
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        client = boto3.client("s3", **endpoint, **region, **keys)
        client.create_bucket(Bucket="maps")
        yield client, {"key": "dummy", "secret": "dummy", "client_kwargs": region, **endpoint}
        server.stop()


def put_object(client, key, content=None, **arrays):
    if arrays:
        np.savez(buffer := io.BytesIO(), **arrays)
        content = buffer.getvalue()
    client.put_object(Bucket="maps", Key=key, Body=content)


def test_native_tiles(bucket, caplog, monkeypatch):
    client, options = bucket
    monkeypatch.setattr(storage, "_LISTING_TTL_SECONDS", 3600.0)
    for index in range(4):
        put_object(client, f"data/net/t{index}.npz", gt=LABELS, pred=LABELS, clarity=LABELS[None])
    put_object(client, "data/net/broken.npz", b"not an archive")
    put_object(client, "data/dataset.toml", b'classes = ["dry", "wet"]')
    data = open_dataset("s3://maps/data/", storage_options=options)
    assert data.legend.names == ("dry", "wet") and list(data.model().skipped) == ["broken"]
    assert formats.get_matrix(data, where="cloudy_dates == 1") == [[0, 0], [0, 8]]

    copy = pickle.loads(pickle.dumps(data.sources[0]))
    caplog.clear()
    with caplog.at_level(logging.INFO, "werkzeug"):
        assert copy.get_fingerprints(copy.tiles) == data.sources[0].get_fingerprints(copy.tiles)
    assert sum("HTTP/1.1" in record.getMessage() for record in caplog.records) == 1

    put_object(client, "data/net/t0.npz", gt=LABELS, pred=1 - LABELS, clarity=LABELS[None])
    assert formats.get_matrix(open_dataset("s3://maps/data", storage_options=options)) == [
        [3, 1],
        [2, 6],
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_tables(bucket, suffix):
    import pandas as pd

    client, options = bucket
    frame = pd.DataFrame({"label": [0, 1], "pred": [1, 1]})
    put_object(client, f"{suffix}/run/predictions.{suffix}", getattr(frame, f"to_{suffix}")())
    data = open_dataset(f"s3://maps/{suffix}/run", storage_options=options)
    assert formats.get_matrix(data, "run") == [[0, 1], [0, 1]]


def put_cog(client, directory, key, values, **arguments):
    content = formats.write_tif(directory / key, np.uint8(values), driver="COG").read_bytes()
    client.put_object(Bucket="maps", Key=key, Body=content, **arguments)


def test_cog_directories_and_stac(bucket, tmp_path):
    client, options = bucket
    for key in ("cogs/truth/a.tif", "cogs/truth/b.tif", "cogs/net/a.tif", "cogs/net/b.tif"):
        put_cog(client, tmp_path, key, LABELS)
    put_cog(client, tmp_path, "cogs/scl.tif", [[4, 9, 4]])
    item = stac_items.create_item("a", "2021-03-01", {"scl": {"href": "../scl.tif"}})
    put_object(client, "cogs/stac/item.json", json.dumps(item))
    inputs = {"truth": "truth", "pred": "net/*.tif", "clouds": "stac/item.json"}
    inputs = {role: f"s3://maps/cogs/{path}" for role, path in inputs.items()}
    data = open_dataset(**inputs, storage_options=options)
    assert formats.get_matrix(data, "net", "cloudy_dates == 1") == [[0, 0], [0, 2]]
    put_cog(client, tmp_path, "cogs/net/a.tif", 1 - LABELS)
    assert formats.get_matrix(open_dataset(**inputs, storage_options=options)) == [[1, 1], [2, 2]]


def test_public_bucket_needs_no_credentials(bucket, tmp_path):
    client, options = bucket
    put_cog(client, tmp_path, "public.tif", LABELS, ACL="public-read")
    url, endpoint = "s3://maps/public.tif", {"endpoint_url": options["endpoint_url"]}
    data = open_dataset(truth=url, pred=url, storage_options=endpoint)
    assert formats.get_matrix(data) == [[1, 0], [0, 2]]


def test_credentials_in_url_are_used_and_hidden(bucket, tmp_path):
    client, options = bucket
    put_cog(client, tmp_path, "private.tif", LABELS)
    url, endpoint = "s3://id:top/secret@maps/private.tif", {"endpoint_url": options["endpoint_url"]}
    data = open_dataset(truth=url, pred=url, storage_options=endpoint)
    assert formats.get_matrix(data) == [[1, 0], [0, 2]]
    assert data.sources[0].location == "s3://maps/private.tif"


@pytest.mark.parametrize("url", ["s3://maps/nothing", "s3://absent/data"])
def test_missing_url_raises_input_error(bucket, url):
    with pytest.raises(InputError, match=url):
        open_dataset(url, storage_options=bucket[1])


@pytest.mark.parametrize("is_public", [False, True])
def test_zarr_cube(bucket, tmp_path, monkeypatch, is_public):
    monkeypatch.setattr(stores, "LISTING_TTL_SECONDS", 3600.0)
    (client, options), cube, prefix = bucket, create_cube(), f"{is_public}/cube.zarr"
    if is_public:
        options = {key: value for key, value in options.items() if key not in ("key", "secret")}
    for pred in (cube.prediction, cube.label):
        root = write_cube(cube.assign(prediction=pred).chunk(x=32), tmp_path / "cube.zarr")
        for path in (path for path in root.rglob("*") if path.is_file()):
            key = f"{prefix}/{path.relative_to(root).as_posix()}"
            client.put_object(Bucket="maps", Key=key, Body=path.read_bytes(), ACL="public-read")
        data = open_dataset(f"s3://maps/{prefix}", storage_options=options)
        expected = formats.count_pairs(cube.label.values, pred.values, [0, 1, 2])
        assert formats.get_matrix(data) == expected and data.sources[0].identity
