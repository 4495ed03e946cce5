"""Measure pan-to-paint and zoom-to-paint latency on the Map tab, in Chromium.

python benchmarks/map_paint.py [--tiles N] [--folder DIR]

Each is a ratio to a cell click on Explore, which is also timed without Explore's small map.
A measurement runs from the last wheel step, or the end of the drag, to the last canvas call.
"""

import shutil
import time
from statistics import median

import numpy as np
from harness import format_milliseconds, parse_arguments, print_header, print_row
from paint import (
    BENCHMARK_DIRECTORY,
    CELLS,
    open_page,
    serve_script,
    wait_for_last_paint,
)
from playwright.sync_api import sync_playwright

import explorer
from explorer.demo import write_demo

APP_PATH = BENCHMARK_DIRECTORY.parent / "apps" / "main.py"
SCRIPT_WITHOUT_OVERVIEW = f"""
import runpy
from explorer.views.explore.overview_map import OverviewMap

OverviewMap.positions = ()
runpy.run_path({str(APP_PATH)!r})
"""
WHEEL_TIMING_SCRIPT = 'addEventListener("wheel", () => (window.clicked = performance.now()), true)'
IDLE_SECONDS, REPEAT_COUNT = 0.25, 5


def get_paint_seconds(app):
    last_paint = wait_for_last_paint(app.wait_until_idle().page, IDLE_SECONDS)
    return (last_paint - app.page.evaluate("window.clicked")) / 1000


def time_cell_click(app, y, x):
    app.page.mouse.move(*app.to_screen_position("matrix", x, y))
    time.sleep(IDLE_SECONDS)
    app.page.mouse.down()
    app.page.mouse.up()
    return get_paint_seconds(app)


def time_zoom(app, delta):
    app.page.mouse.wheel(0, delta)
    return get_paint_seconds(app)


def time_pan(app, centre, offset):
    mouse = app.page.mouse
    mouse.down()
    mouse.move(*(centre + offset), steps=2)
    time.sleep(0.1)
    mouse.up()
    seconds = get_paint_seconds(app)
    mouse.move(*centre)
    return seconds


def time_map(app):
    """Yield the map's width in metres, and the median seconds of a zoom and a pan, at 3 zooms."""
    app.open_tab("Map").page.evaluate(WHEEL_TIMING_SCRIPT)
    left, right, top, bottom = app.get_ranges("map")
    centre = np.array(app.to_screen_position("map", (left + right) / 2, (top + bottom) / 2), float)
    app.page.mouse.move(*centre)
    for step_count in (0, 3, 4):
        for _ in range(step_count):
            app.page.mouse.wheel(0, -240)
        # Each step shows a new viewport, so none is answered from the cache of counts.
        zooms = [time_zoom(app, -20) for _ in range(REPEAT_COUNT)]
        offsets = [(-1) ** index * (40 + index) for index in range(REPEAT_COUNT)]
        pans = [time_pan(app, centre, offset) for offset in offsets]
        left, right, *_ = app.get_ranges("map")
        yield right - left, median(zooms), median(pans)


def main():
    options = parse_arguments(__doc__, tiles=36)
    directory, script = options.directory, options.directory / "without_overview.py"
    if not (tiles := directory / f"landscape-{options.tiles}").exists():
        write_demo(tiles, tile_count=options.tiles)
    explorer.open_dataset(tiles).index(["ndvi", "swir1"])
    script.write_text(SCRIPT_WITHOUT_OVERVIEW)
    with (
        sync_playwright() as playwright,
        serve_script(directory, APP_PATH, tiles) as server,
        serve_script(directory, script, tiles) as plain_server,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        apps = [open_page(browser, s.url, 7)[0].wait_until_idle() for s in (server, plain_server)]
        clicks = [[time_cell_click(app, *cell) for app in apps] for cell in CELLS]
        click_seconds, plain_seconds = np.median(clicks[1:], axis=0)
        apps[1].page.context.close()
        rows = {"Cell click": click_seconds, "Cell click without the small map": plain_seconds}
        for width, zoom_seconds, pan_seconds in time_map(apps[0]):
            rows |= {f"Zoom, {width:,.0f} m wide": zoom_seconds}
            rows |= {f"Pan, {width:,.0f} m wide": pan_seconds}
    print_header(f"Gesture to paint, {options.tiles:,} tiles", "Median, ms", "Ratio to the click")
    for name, seconds in rows.items():
        print_row(name, format_milliseconds(seconds), f"{seconds / click_seconds:.2f}×")


if __name__ == "__main__":
    main()
