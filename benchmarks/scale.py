"""Measure indexing, gestures and private memory at 10,000 tiles, and memory over many tabs.

python benchmarks/scale.py [--tiles N] [--tabs N] [--folder DIR]

Reads memory from /proc, so it needs Linux.
"""

import re
import shutil
import time
from itertools import combinations_with_replacement
from pathlib import Path
from statistics import mean

from gestures import run_gesture
from harness import (
    format_milliseconds,
    parse_arguments,
    print_header,
    print_row,
    time_call,
    write_repeated_tiles,
)
from paint import BENCHMARK_DIRECTORY, CELLS, open_page, serve_script, time_clicks
from playwright.sync_api import sync_playwright
from references import Gesture

import explorer


def get_private_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) // 1024


def measure_dataset(browser, directory, tile_count):
    """Print one row of the table, starting from an empty cache."""
    tiles = write_repeated_tiles(directory, tile_count, "plain")
    shutil.rmtree(directory / "cache", ignore_errors=True)
    data = explorer.open_dataset(tiles)
    indexing_seconds, _ = time_call(data.index, ["ndvi", "swir1"])
    spans = combinations_with_replacement(range(8), 2)
    steps = [time_call(run_gesture, data, Gesture(clouds=span))[0] for span in spans]
    box_seconds, _ = time_call(run_gesture, data, Gesture(box=((0.613, 0.817), (0.121, 0.203))))
    with serve_script(directory, BENCHMARK_DIRECTORY.parent / "apps", tiles) as server:
        app, _ = open_page(browser, server.url, 7)
        click_seconds = time_clicks(app.wait_until_idle(), -1, 1.5, CELLS)
        app.drag_chart("histogram", (0, 1), (1, 1), (2 / 7, 1))
        memory = get_private_megabytes(server)
        app.drag_chart("scatter", (0.5, 0.1), (0.8, 0.3)).open_tab("Tile").open_tab("Explore")
        memory = max(memory, get_private_megabytes(server))
        app.page.context.close()
    pixel_count = int(data.count())
    print_row(
        f"{tile_count:,}",
        f"{pixel_count:,}",
        f"{indexing_seconds:.1f}",
        format_milliseconds(mean(steps[2:])),
        format_milliseconds(box_seconds),
        format_milliseconds(click_seconds),
        memory,
    )


def measure_tab_memory(browser, directory, tab_count):
    """Print the server's private memory as browser tabs are opened and closed."""
    print_header("Tabs opened and closed", "Private memory, MB")
    with serve_script(
        directory, BENCHMARK_DIRECTORY.parent / "apps", write_repeated_tiles(directory, 25, "plain")
    ) as server:
        context = browser.new_context(viewport={"width": 1100, "height": 700})
        for tab in range(1, tab_count + 1):
            with context.new_page() as page:
                page.goto(server.url)
                page.get_by_text("in 25 tiles").wait_for(timeout=120_000)
            if tab % max(tab_count // 5, 1) == 0:
                print_row(tab, get_private_megabytes(server))
        time.sleep(35)  # Bokeh discards a closed tab's session within about 30 s.
        print_row("afterwards", get_private_megabytes(server))


def main():
    options = parse_arguments(__doc__, tiles=10_000, tabs=200)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if options.tiles:
            print_header(
                "Tiles",
                "Pixels",
                "Indexing, s",
                "Brush step, ms",
                "Box, ms",
                "Click to paint, ms",
                "Private memory, MB",
            )
            for tile_count in (options.tiles // 10, options.tiles):
                measure_dataset(browser, options.directory, tile_count)
        if options.tabs:
            measure_tab_memory(browser, options.directory, options.tabs)


if __name__ == "__main__":
    main()
