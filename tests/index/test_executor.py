"""Indexing on a real Dask scheduler and worker processes, on the loopback interface."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from support.app import wait_until
from support.cubes import create_cube, write_cube
from support.oracle import compute_expected_matrix, read_pixels, write_tiles

import explorer
from explorer.core.progress import use_progress_callback
from explorer.index import cache, shard

distributed = pytest.importorskip("distributed")


@contextmanager
def start_cluster(directory, worker_count):
    """Yield the scheduler's address and the processes, the scheduler first."""
    address_file = directory / "scheduler.json"
    common_options = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        address_file,
    ]
    commands = [
        ["scheduler", "--port", "0"],
        *[["worker", "--no-nanny", "--nthreads", "1"]] * worker_count,
    ]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *common_options],
            cwd=directory,
            stderr=subprocess.DEVNULL,
        )
        for command in commands
    ]
    try:
        wait_until(lambda: address_file.exists() and address_file.read_text().endswith("}"))
        address = json.loads(address_file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(worker_count, timeout=180)
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster"), 2) as (address, processes):
        yield address, processes[1:]


def test_commands_give_the_same_result_on_a_cluster(cluster, run_cli, tmp_path):
    directory = write_tiles(tmp_path / "model")
    assert run_cli("index", directory, "--scheduler", cluster[0]).exit_code == 0
    metrics = run_cli(
        "metrics", directory, "--scheduler", cluster[0], "--where", "ndvi_apr > -2", "--json"
    ).json
    assert metrics == run_cli("metrics", directory, "--where", "ndvi_apr > -2", "--json").json


@pytest.mark.parametrize("name", ["cube.zarr", "cube.nc", "dask"])
def test_cube_is_indexed_on_a_cluster(cluster, tmp_path, name):
    cube = create_cube().chunk(y=16, x=24)
    source = cube if name == "dask" else write_cube(cube, tmp_path / name)
    data = explorer.open_dataset(source, tile_size=32, scheduler=cluster[0])
    expected = ((cube.label == cube.prediction) & (cube.x > 500_200)).sum()
    assert data.count(where="correct and map_x > 500200") == int(expected)


def test_killed_worker_does_not_change_the_index(cluster, tmp_path, monkeypatch):
    address, workers = cluster
    monkeypatch.setattr(shard, "_MIN_SHARD_PIXELS", 1)
    monkeypatch.setattr(shard, "_TARGET_SHARD_COUNT", 40)
    directory = write_tiles(tmp_path / "model", 40, shape=(64, 64))
    column_files = {}

    def kill_first_worker(task, completed, total):
        if task.startswith("Indexing") and completed == 3:
            workers[0].kill()

    for name, scheduler in (("cluster", address), ("local", None)):
        monkeypatch.setenv("LCEXPLORE_CACHE", str(tmp_path / name))
        dataset = explorer.open_dataset(directory, scheduler=scheduler)
        with use_progress_callback(kill_first_worker):
            dataset.index(["ndvi", "swir1"])
        column_files[name] = {
            path.relative_to(tmp_path / name): path.read_bytes()
            for path in cache.get_index_directory().rglob("*.f32")
        }
        pixels = read_pixels(directory)
        expected = compute_expected_matrix(pixels, range(4), pixels["ndvi"] > 0)
        np.testing.assert_array_equal(dataset.confusion(where="ndvi > 0").counts, expected)
        assert workers[0].wait(10) < 0
    assert len(column_files["local"]) == 80 and column_files["cluster"] == column_files["local"]


@pytest.mark.parametrize(
    ("process_index", "signal_name", "message"),
    [
        (1, "SIGKILL", "has no workers after 1 s"),
        (0, "SIGTERM", "closed or stopped responding"),
        (0, "SIGKILL", "closed or stopped responding"),
        (0, "SIGSTOP", "closed or stopped responding"),
    ],
)
def test_cluster_failure_raises_and_keeps_finished_shards(
    tmp_path, monkeypatch, process_index, signal_name, message
):
    monkeypatch.setattr(shard, "_MIN_SHARD_PIXELS", 1)
    monkeypatch.setattr(shard, "_TARGET_SHARD_COUNT", 200)
    for name, seconds in {"_WORKER": 1, "_RESPONSE": 5, "_CONNECT": 3}.items():
        monkeypatch.setattr(f"explorer.index.executor.{name}_SECONDS", seconds)
    directory = write_tiles(tmp_path / "model", 200)
    shard_counts = []

    def send_signal(task, completed, total):
        if completed == 3:
            processes[process_index].send_signal(getattr(signal, signal_name))

    with (
        start_cluster(tmp_path, 1) as (address, processes),
        use_progress_callback(send_signal),
        pytest.raises(explorer.InputError, match=f"{address} {message}"),
    ):
        explorer.open_dataset(directory, scheduler=address).index(["ndvi"])
    with use_progress_callback(lambda task, completed, total: shard_counts.append(total)):
        counts = explorer.open_dataset(directory).confusion().counts
    np.testing.assert_array_equal(counts, compute_expected_matrix(read_pixels(directory), range(4)))
    assert max(shard_counts, default=0) <= 200 - 3


def test_unreachable_scheduler_is_an_input_error(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr("explorer.index.executor._CONNECT_SECONDS", 0.3)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
        result = run_cli("index", write_tiles(tmp_path / "model"), "--scheduler", address)
    assert result.exit_code == 2 and address in result.stderr
