"""A server subprocess, a Playwright driver for the app, and polling helpers."""

import base64
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from urllib.parse import quote, urlencode

import numpy as np
import psutil

TIMEOUT_SECONDS = int(os.environ.get("LCEXPLORE_TEST_TIMEOUT", 120))
# Bokeh reports a click within 300 ms of the previous one as a double tap, not as a tap.
_DOUBLE_TAP_SECONDS = 0.35
_EXTERNAL_URL = re.compile(r"^https?://(?!(localhost|127\.0\.0\.1)[:/])")

_SCRIPT_HELPERS = """
const findPlotView = (name) => [...Bokeh.index.all_views()].find(
  (view) => view.model.name == name && view.frame && view.el.checkVisibility())
const getColumns = (name, layer) =>
  findPlotView(name)?.model.renderers.find((renderer) => renderer.name == layer).data_source.data
"""
# A plot is hidden until its caption is rendered, and is laid out only after it becomes visible.
# The script returns null until the plot is visible and has not moved for two animation frames.
_SCREEN_POSITION_SCRIPT = """
const [name, x, y] = args
const measurePosition = () => {
  const view = findPlotView(name)
  if (!view || !(view.frame.bbox.width > 0 && view.frame.bbox.height > 0)) return null
  view.el.scrollIntoView({block: "nearest"})
  const box = view.el.getBoundingClientRect(), {x_scale, y_scale} = view.frame
  return [box.left + x_scale.compute(x), box.top + y_scale.compute(y)]
}
const position = measurePosition()
await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))
return String(position) == String(measurePosition()) ? position : null
"""
# Bokeh reports some gestures only on the next animation frame.
_IS_IDLE_SCRIPT = """() => new Promise((resolve) => {
  const checkIdle = () => document.body?.dataset.idle == "true" ? resolve(true) : waitForFrames()
  const waitForFrames = () => requestAnimationFrame(() => requestAnimationFrame(checkIdle))
  waitForFrames()
})"""
_CLIPPED_ELEMENTS_SCRIPT = """(elements) => elements.filter((element) => {
  const {left, right, top, height} = element.getBoundingClientRect()
  const isHit = (x) => element.contains(element.getRootNode().elementFromPoint(x, top + height / 2))
  return !isHit(left + 3) || !isHit(right - 3)
}).map((element) => element.textContent)"""


def wait_for_assertions(check, timeout=TIMEOUT_SECONDS):
    """Call `check` until it raises no AssertionError, for up to `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def wait_until(predicate, timeout=TIMEOUT_SECONDS):
    """Return the first true value of `predicate()`, polling for up to `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"predicate still returned {value!r} after {timeout} s"
        time.sleep(0.1)
    return value


class ServerProcess:
    """Runs `python -m COMMAND...` in `directory`, and waits until it prints its URL."""

    def __init__(self, command, directory, env=None):
        self.log_path = directory / "server.log"
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *command], cwd=directory, stdout=log, stderr=log, env=env
            )
        try:
            self.url = wait_until(self._read_url)
        except BaseException:
            self.stop()
            raise

    def _read_url(self):
        if self.process.poll() is not None:
            raise RuntimeError(self.log_path.read_text())
        match = re.search(
            r"http://(localhost|127\.0\.0\.1):[1-9]\d*/[^\s]*", self.log_path.read_text()
        )
        return match and match[0]

    @property
    def is_running(self):
        return self.process.poll() is None

    def stop(self):
        for child in psutil.Process(self.process.pid).children() if self.is_running else ():
            with suppress(psutil.NoSuchProcess):
                child.kill()  # the workers of --num-procs, or Jupyter's kernels
        self.process.kill()
        self.process.wait()


class AppDriver:
    """A page in a new browser context. `errors` collects script errors and external requests."""

    def __init__(self, browser, url, size=(1440, 900), query=None, init_script=""):
        self._last_click_time = 0.0
        viewport = {"width": size[0], "height": size[1]}
        self.page = browser.new_context(viewport=viewport).new_page()
        self.page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        self.page.add_init_script(init_script or "null")
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(f"script error: {error}"))
        self.page.route(_EXTERNAL_URL, self._block_request)
        self.page.goto(f"{url}?{urlencode(query, quote_via=quote)}" if query else url)

    def _block_request(self, route):
        self.errors.append(f"external request: {route.request.url}")
        route.abort()

    def wait_until_idle(self):
        """Wait until every visible view is drawn and up to date."""
        self.page.wait_for_function(_IS_IDLE_SCRIPT)
        return self

    def reload_page(self):
        self.page.reload()
        return self.wait_until_idle()

    def navigate_history(self, step):
        """Press Back if `step` is -1, or Forward if it is 1."""
        (self.page.go_back if step < 0 else self.page.go_forward)()
        return self.wait_until_idle()

    def get_ranges(self, chart):
        """Return the (left, right, top, bottom) that a map shows, in pixels."""
        body = """const {x_range, y_range} = findPlotView(args[0]).model
            return [x_range.start, x_range.end, y_range.end, y_range.start]"""
        return self.evaluate_script(body, chart)

    def get_card(self, slug):
        return self.page.locator(f".view-{slug}:visible")

    def get_text(self, slug):
        return "\n".join(self.get_card(slug).locator(".markup:visible").all_inner_texts())

    def open_tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()
        self.page.locator(f"[role=tab][aria-selected=true]:text-is('{name}')").wait_for()
        return self.wait_until_idle()

    def get_control(self, name, slug=None):
        """Return the input, menu or slider handle of the control `name`, in any card by default."""
        widget = (self.get_card(slug) if slug else self.page).locator(f".control-{name}:visible")
        return widget.locator("select, input[type=text], [type=checkbox], [role=slider], .select")

    def select_option(self, slug, name, label):
        """Choose `label` in a menu of the card `slug`, or of the header if `slug` is None."""
        menu = self.get_control(name, slug)
        if menu.get_attribute("aria-haspopup"):
            menu.click()
            self.page.locator(":popover-open").get_by_role("option", name=label, exact=True).click()
        else:
            menu.select_option(label=label)
        return self.wait_until_idle()

    def find_clipped_header_controls(self):
        """Return the text of each tab, chip, menu and button whose ends cannot be clicked."""
        selector = "button:enabled, summary, select, input"
        controls = self.page.locator(".header").locator(selector).filter(visible=True)
        assert controls.count() > 0
        return controls.evaluate_all(_CLIPPED_ELEMENTS_SCRIPT)

    @property
    def where(self):
        return self.get_control("where").input_value()

    def enter_selection(self, text):
        text_input = self.get_control("where")
        text_input.fill(text)
        text_input.press("Enter")
        text_input.blur()
        return self.wait_until_idle()

    def evaluate_script(self, body, *arguments):
        """Run the JavaScript function body `body`, which receives `arguments` as `args`."""
        script = f"async (args) => {{ {_SCRIPT_HELPERS}\n {body} }}"
        return self.page.evaluate(script, list(arguments))

    def to_screen_position(self, chart, x, y):
        """Return the viewport position of the data point (x, y)."""
        return wait_until(
            lambda: self.evaluate_script(_SCREEN_POSITION_SCRIPT, chart, float(x), float(y))
        )

    def click_chart(self, chart, x, y, shift=False):
        time.sleep(max(0, self._last_click_time + _DOUBLE_TAP_SECONDS - time.monotonic()))
        position = self.to_screen_position(chart, x, y)
        if shift:
            self.page.keyboard.down("Shift")
        self.page.mouse.click(*position)
        self._last_click_time = time.monotonic()
        if shift:
            self.page.keyboard.up("Shift")
        return self.wait_until_idle()

    def drag_chart(self, chart, *points, release=True):
        first, *rest = (self.to_screen_position(chart, *point) for point in points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for position in rest:
            self.page.mouse.move(*position, steps=4)
        if release:
            self.page.mouse.up()
        return self.wait_until_idle()

    def get_layer_column(self, chart, layer, column):
        """Return a column of a layer's data source, as it is in the browser."""
        body = "return Array.from(getColumns(args[0], args[1])?.[args[2]] ?? [])"
        return self.evaluate_script(body, chart, layer, column)

    def get_image(self, chart, layer):
        """Return a layer's RGBA image as (H, W, 4), with the lowest y first."""
        shape, text = self.evaluate_script(
            """const [image] = getColumns(args[0], args[1]).image
            const bytes = new Uint8Array(image.buffer, image.byteOffset, image.byteLength)
            const text = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")
            return [image.shape, btoa(text)]""",
            chart,
            layer,
        )
        return np.frombuffer(base64.b64decode(text), np.uint8).reshape(*shape, 4)
