"""Measure click-to-paint latency and start-up time in Chromium.

python benchmarks/paint.py [--tiles N] [--folder DIR] [--baseline CHECKOUT]

A measurement ends at the last canvas call before the page becomes idle. With `--baseline`, a
checkout of version 0.3.0, only clicks are timed, alternately in both versions.
"""

import os
import shutil
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
from harness import (
    format_milliseconds,
    parse_arguments,
    print_header,
    print_row,
    write_repeated_tiles,
)
from playwright.sync_api import sync_playwright

import explorer

BENCHMARK_DIRECTORY = Path(__file__).absolute().parent
sys.path.insert(0, str(BENCHMARK_DIRECTORY.parent / "tests"))
from support.app import AppDriver, ServerProcess  # noqa: E402
from support.jupyter import run_cell, start_jupyterlab  # noqa: E402

SMALL_TILE_COUNT = 25
CELLS = [(2, 1), (3, 0), (1, 1), (0, 1), (1, 0), (2, 2), (2, 0), (1, 2), (0, 0), (0, 3), (3, 3)]
SINGLE_PLOT_CELL = "import holoviews as hv\nhv.extension('bokeh', inline=True)\nhv.Curve([1, 4, 9])"
PAINT_TIMING_SCRIPT = """
for (const name of ["fill", "stroke", "drawImage", "fillText"]) {
  const draw = CanvasRenderingContext2D.prototype[name]
  CanvasRenderingContext2D.prototype[name] = function (...args) {
    window.painted = performance.now()
    return draw.apply(this, args)
  }
}
addEventListener("pointerup", () => (window.clicked = performance.now()), true)
"""


@contextmanager
def serve_script(directory, script, *arguments, env=None):
    """Run `panel serve` on a free loopback port, and yield its `ServerProcess`."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    command = ["panel", "serve", script, "--port", port, "--args", *arguments]
    network_options = ["--address", "127.0.0.1", "--allow-websocket-origin", f"127.0.0.1:{port}"]
    command = list(map(str, command[:3] + network_options + command[3:]))
    server = ServerProcess(command, directory, env)
    try:
        yield server
    finally:
        server.stop()


def wait_for_last_paint(page, idle_seconds):
    """Wait for `idle_seconds` without a paint; return the last paint's page time in ms."""
    page.wait_for_function(
        f"performance.now() - window.painted > {1000 * idle_seconds}", polling=200
    )
    return page.evaluate("window.painted")


def wait_for_plots(app, plot_count, idle_seconds=1.5):
    """Return the page time in seconds at which `plot_count` plots had been painted."""
    plot_count_script = (
        "window.Bokeh?.index && [...Bokeh.index.all_views()].filter((v) => v.frame).length"
    )
    app.page.wait_for_function(f"({plot_count_script}) >= {plot_count}", polling=200)
    return wait_for_last_paint(app.page, idle_seconds) / 1000


def open_page(browser, url, plot_count, idle_seconds=1.5):
    """Return the page's driver, and the seconds from the request to the last paint."""
    app = AppDriver(browser, url, init_script=PAINT_TIMING_SCRIPT)
    return app, wait_for_plots(app, plot_count, idle_seconds)


def time_click(app, idle_seconds, y, x):
    """Return the seconds from a click at (x, y) on the matrix to the last paint."""
    app.page.mouse.move(*app.to_screen_position("matrix", x, y))
    time.sleep(0.3)
    app.page.mouse.down()
    app.page.mouse.up()
    time.sleep(idle_seconds)
    return (
        wait_for_last_paint(app.page, idle_seconds) - app.page.evaluate("window.clicked")
    ) / 1000


def time_clicks(app, idle_seconds, cells):
    """Return the median click-to-paint seconds over `cells`, excluding the first click."""
    return median([time_click(app, idle_seconds, *cell) for cell in cells][1:])


def compare_with_baseline(browser, directory, datasets, checkout):
    environment = os.environ | {
        "PYTHONPATH": str(checkout),
        "LCEXPLORE_CACHE": str(directory / "baseline-cache"),
    }
    print_header("Click to paint", "Ours, ms", "Baseline, ms", "Ratio")
    for tile_count, tiles in datasets.items():
        with (
            serve_script(directory, BENCHMARK_DIRECTORY.parent / "apps", tiles) as server,
            serve_script(directory, checkout / "apps", tiles, env=environment) as old_server,
        ):
            app, old_app = (open_page(browser, each.url, 7, 3)[0] for each in (server, old_server))
            # In 0.3.0 a cell's centre is offset by 0.5, and y is negated.
            times = [
                (time_click(app, 0.5, y, x), time_click(old_app, 0.5, -y - 0.5, x + 0.5))
                for y, x in 2 * CELLS
            ]
            for driver in (app, old_app):
                driver.page.context.close()
        medians = np.median(times[1:], axis=0)
        ratio = f"{medians[0] / medians[1]:.2f}×"
        print_row(f"{tile_count:,} tiles", *map(format_milliseconds, medians), ratio)


@contextmanager
def run_in_jupyterlab(browser, directory, cell, init_script=""):
    """Yield the driver after a new kernel runs `cell`; `window.clicked` is its start time."""
    with start_jupyterlab(directory, [f"import explorer\n{cell}"]) as url:
        app = AppDriver(browser, url, init_script=PAINT_TIMING_SCRIPT + init_script)
        run_cell(app.page, 0)
        yield app
        app.page.context.close()


def time_notebook(browser, directory, tiles):
    """Return the seconds of a click, of the app's first cell, and of a HoloViews plot's cell."""
    with run_in_jupyterlab(browser, directory, f"explorer.Explorer({str(tiles)!r})") as app:
        app_seconds = wait_for_plots(app, 7) - app.page.evaluate("window.clicked") / 1000
        click = time_clicks(app.wait_until_idle(), 0.7, CELLS)
    with run_in_jupyterlab(browser, directory, SINGLE_PLOT_CELL) as app:
        return (
            click,
            app_seconds,
            wait_for_plots(app, 1) - app.page.evaluate("window.clicked") / 1000,
        )


def time_startup(browser, directory, plot_count, script, *arguments):
    """Return the seconds from process start to the painted page, and for a second tab."""
    start = time.perf_counter()
    with serve_script(directory, script, *arguments) as server:
        listen_seconds = time.perf_counter() - start
        times = []
        for _ in range(2):
            app, seconds = open_page(browser, server.url, plot_count)
            app.page.context.close()
            times.append(seconds)
    return listen_seconds + times[0], times[1]


def compare_startup_times(browser, directory, tiles, start_count=5):
    """Return the product's and the reference's medians over interleaved starts, to reduce noise."""
    sides = (
        (7, BENCHMARK_DIRECTORY.parent / "apps", tiles),
        (1, BENCHMARK_DIRECTORY / "reference_pages.py", "one-plot"),
    )
    runs = [[time_startup(browser, directory, *side) for side in sides] for _ in range(start_count)]
    return np.median(runs, axis=0)


def main():
    options = parse_arguments(__doc__, baseline="")
    directory, apps = options.directory, BENCHMARK_DIRECTORY.parent / "apps"
    datasets = {
        tile_count: write_repeated_tiles(directory, tile_count, "plain")
        for tile_count in (SMALL_TILE_COUNT, options.tiles)
    }
    for tiles in datasets.values():
        explorer.open_dataset(tiles).index(["ndvi", "swir1"])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if options.baseline:
            return compare_with_baseline(browser, directory, datasets, Path(options.baseline))
        click_seconds = {}
        for tile_count, tiles in datasets.items():
            with serve_script(directory, apps, tiles) as server:
                app, _ = open_page(browser, server.url, 7)
                click_seconds[tile_count] = time_clicks(app.wait_until_idle(), 0.7, CELLS)
                app.page.context.close()
        with serve_script(
            directory, BENCHMARK_DIRECTORY / "reference_pages.py", datasets[SMALL_TILE_COUNT]
        ) as server:
            app, _ = open_page(browser, server.url, 5, idle_seconds=4)
            reference_seconds = time_clicks(app, 5, [(y + 0.5, x + 0.5) for y, x in CELLS[:5]])
            app.page.context.close()
        notebook_click, *first_cell = time_notebook(browser, directory, datasets[options.tiles])
        print_header("Click to paint", "Median, ms", "Ratio")
        print_row(
            f"Ours, {SMALL_TILE_COUNT} tiles",
            format_milliseconds(click_seconds[SMALL_TILE_COUNT]),
            "",
        )
        print_row(
            f"`hv.link_selections`, {SMALL_TILE_COUNT} tiles",
            format_milliseconds(reference_seconds),
            f"{reference_seconds / click_seconds[SMALL_TILE_COUNT]:.1f}× ours",
        )
        print_row(
            f"Ours, {options.tiles:,} tiles",
            format_milliseconds(click_seconds[options.tiles]),
            f"{click_seconds[options.tiles] / click_seconds[SMALL_TILE_COUNT]:.2f}× "
            f"ours at {SMALL_TILE_COUNT}",
        )
        served_ratio = notebook_click / click_seconds[options.tiles]
        print_row(
            "The same in JupyterLab",
            format_milliseconds(notebook_click),
            f"{served_ratio:.2f}× the served page",
        )
        startup_times = compare_startup_times(browser, directory, datasets[options.tiles])
        print_header("To the drawn page", "Ours, s", "One HoloViews plot, s", "Ratio")
        names = "From starting the server", "Another tab", "From running a notebook's first cell"
        for name, (seconds, reference_seconds) in zip(
            names, [*startup_times.T, first_cell], strict=True
        ):
            print_row(
                name,
                f"{seconds:.2f}",
                f"{reference_seconds:.2f}",
                f"{seconds / reference_seconds:.1f}×",
            )


if __name__ == "__main__":
    main()
