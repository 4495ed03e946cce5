"""Measure the CPU time that the page's containers and widgets cost, against their alternatives.

python benchmarks/shell.py [product] [no-controls] [column] [children]

Each variant is served by this script. CPU time is the browser's main-thread time plus the
server's process time, so it depends little on the machine's load.
"""

import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from shell_variants import get_session_factory

CELLS = [(2, 1), (3, 0), (1, 1), (0, 1), (1, 0), (2, 2), (2, 0)]
POLL_SECONDS, IDLE_CPU_SECONDS = 0.5, 0.012
DEFAULT_VARIANTS = ("product", "children")
VARIANTS = {
    "product": "The product",
    "no-controls": "Without any widget",
    "column": "`pn.Column` as the container",
    "children": "`JSComponent` with `Children` as the container",
}


def measure_variant(browser, directory, variant):
    """Return the CPU seconds of opening the page and a tab, switching back, and a click."""
    from paint import serve_script
    from support.app import AppDriver

    with serve_script(directory, Path(__file__).absolute(), variant) as server:
        process = psutil.Process(server.process.pid)
        app = AppDriver(browser, server.url)
        session = app.page.context.new_cdp_session(app.page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def read_cpu_seconds():
            metrics = session.send("Performance.getMetrics")["metrics"]
            [task_seconds] = [item["value"] for item in metrics if item["name"] == "TaskDuration"]
            return task_seconds, sum(process.cpu_times()[:2])

        def measure_action(action, is_navigation=False):
            """Return the (browser, server) CPU seconds until both are idle."""
            start = previous = read_cpu_seconds()
            action()
            while True:
                time.sleep(POLL_SECONDS)
                current = read_cpu_seconds()
                if abs(sum(current) - sum(previous)) < IDLE_CPU_SECONDS:
                    return current[0] - (0 if is_navigation else start[0]), current[1] - start[1]
                previous = current

        def load_page():
            app.page.goto(server.url)
            app.to_screen_position("matrix", 0, 0)

        def open_tile_tab():
            app.page.get_by_role("tab", name="Tile").click()
            app.get_card("tile").locator("canvas").first.wait_for(state="attached")

        measure_action(open_tile_tab)  # fills the server's caches
        measure_action(load_page)
        page_seconds = measure_action(load_page, is_navigation=True)
        tab_seconds = measure_action(open_tile_tab)
        switch_seconds = measure_action(app.page.get_by_role("tab", name="Explore").click)
        clicks = []
        for truth, pred in CELLS:
            position = app.to_screen_position("matrix", pred, truth)
            clicks.append(measure_action(lambda xy=position: app.page.mouse.click(*xy)))
        app.page.context.close()
    click_seconds = tuple(map(median, zip(*clicks[1:], strict=True)))
    return page_seconds, tab_seconds, switch_seconds, click_seconds


def main():
    from harness import print_header, print_row
    from playwright.sync_api import sync_playwright

    print_header("CPU ms, browser + server", "Open the page", "Open a tab", "Switch back", "Click")
    with sync_playwright() as playwright, TemporaryDirectory() as directory:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for variant in sys.argv[1:] or DEFAULT_VARIANTS:
            results = measure_variant(browser, Path(directory), variant)
            cells = (" + ".join(f"{1000 * seconds:.0f}" for seconds in pair) for pair in results)
            print_row(VARIANTS[variant], *cells)


if __name__ == "__main__":
    main()
else:
    get_session_factory(sys.argv[1]).create_page().servable()
