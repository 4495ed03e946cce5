import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.app import AppDriver, ServerProcess
from support.command import run_command

import explorer
from explorer.demo import write_demo

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def skip_or_fail(reason):
    """Skip a test whose optional dependency is missing, or fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        directory = tmp_path_factory.mktemp("cache")
        patch.setenv("LCEXPLORE_CACHE", str(directory))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("user")))
        yield directory


@pytest.fixture(scope="session")
def shared_data_directory():
    default_directory = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("LCEXPLORE_TEST_DATA", default_directory))
    if not directory.is_dir():
        skip_or_fail("the real test data is absent; set LCEXPLORE_TEST_DATA to its directory")
    return directory


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """The directory of the default demo. Tests must not write to it."""
    return write_demo(tmp_path_factory.mktemp("data") / "demo")


@pytest.fixture(scope="session")
def demo(demo_directory):
    """The demo dataset, shared by all tests. Open a separate one to add features."""
    return explorer.open_dataset(demo_directory)


@pytest.fixture
def run_cli(capsys):
    """`run_cli("metrics", directory)` runs a command in this process and captures its output."""
    return lambda *arguments: run_command(capsys, arguments)


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if executable is None:
        skip_or_fail("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def start_server(tmp_path_factory):
    """`start_server(*arguments)` returns the URL of `lcexplore serve`, cached by arguments."""
    servers = {}

    def get_url(*arguments):
        if arguments not in servers:
            command = ["explorer", "serve", "--port", "0", *map(str, arguments)]
            servers[arguments] = ServerProcess(command, tmp_path_factory.mktemp("server"))
        return servers[arguments].url

    yield get_url
    for server in servers.values():
        server.stop()


@pytest.fixture
def visit_url(chromium):
    """`visit_url(url)` returns an AppDriver. A script error or external request fails the test."""
    apps = []

    def open_page(url, **options):
        apps.append(AppDriver(chromium, url, **options))
        return apps[-1]

    yield open_page
    for app in apps:
        app.page.context.close()
    assert [error for app in apps for error in app.errors] == []


@pytest.fixture
def launch_app(start_server, visit_url):
    """`launch_app(directory, tab="Compare", where="...")` serves the data and opens the page."""

    def open_app(*arguments, size=(1440, 900), **query):
        return visit_url(start_server(*arguments), size=size, query=query).wait_until_idle()

    return open_app


def pytest_collection_modifyitems(items):
    for item in items:
        if "chromium" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
