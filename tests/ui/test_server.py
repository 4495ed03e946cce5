"""Access control and `panel serve apps/`. Every connection is to a loopback test server."""

import http.client
import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from support.app import ServerProcess
from support.oracle import write_tiles
from tornado.web import HTTPError

from explorer.ui.server import host_policy

APPS_DIRECTORY = Path(__file__).parents[2] / "apps"


@contextmanager
def run_panel_serve(directory, *arguments):
    """Serve a copy of `apps/` in `directory`, so that the test controls the sibling `data/`."""
    shutil.copytree(APPS_DIRECTORY, directory / "apps")
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        port = unused_socket.getsockname()[1]
    server = ServerProcess(
        ["panel", "serve", "apps/", "--port", str(port), *map(str, arguments)], directory
    )
    try:
        yield server
    finally:
        server.stop()


def send_request(url, path=None, **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection("127.0.0.1", address.port, timeout=120)
    connection.request(
        "GET",
        path or address.path,
        headers={name.replace("_", "-"): value for name, value in headers.items()},
    )
    return connection.getresponse()


def test_panel_serve_opens_demo_until_data_directory_exists(tmp_path, visit_url):
    with run_panel_serve(tmp_path) as server:
        assert server.url.startswith("http://127.0.0.1:")
        app = visit_url(server.url).wait_until_idle()
        assert app.page.get_by_text("Synthetic data").is_visible()
        assert "Rubber" in app.get_text("scores")
        write_tiles(tmp_path / "data" / "model")
        app.page.reload()
        assert (
            "in 4 tiles" in app.wait_until_idle().page.locator(".count [role=status]").inner_text()
        )
        assert app.page.get_by_text("Synthetic data").count() == 0


def test_invalid_data_shows_message_and_remote_clients_are_rejected(tmp_path, visit_url):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "a.npz").write_bytes(b"")
    # With --use-xheaders the server trusts X-Real-Ip, which mocks a remote client.
    with run_panel_serve(tmp_path, "--use-xheaders", "--args", tmp_path / "model") as server:
        visit_url(server.url).page.get_by_text("a.npz: the file is empty").wait_for()
        for path in ("/apps", "/apps/ws", "/apps/autoload.js", "/static/js/bokeh.min.js"):
            assert send_request(server.url, path, Host="other.example").status == 403
            assert send_request(server.url, path, X_Real_Ip="192.0.2.7").status == 403
        assert (
            send_request(server.url).status == 200
            and "Traceback" not in server.log_path.read_text()
        )


@pytest.mark.parametrize("option", ["--num-loops", "--num-procs"])
def test_every_loop_and_process_rejects_foreign_host_on_every_route(tmp_path, option):
    routes = ["/", "/apps", "/apps/ws", "/favicon.ico", "/static/js/bokeh.min.js", "/missing"]
    with run_panel_serve(tmp_path, option, 2) as server:
        assert server.url.startswith("http://127.0.0.1:")
        # Consecutive connections go to different loops or processes.
        statuses = {
            send_request(server.url, route, Host="other.example").status for route in routes * 4
        }
        assert statuses == {403}
        assert {send_request(server.url, routes[4]).status for _ in range(4)} == {200}


def test_asgi_server_is_rejected():
    script = "import app_hooks, panel.io.asgi; panel.io.asgi.PanelASGI({})"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=APPS_DIRECTORY, capture_output=True, text=True
    )
    assert (result.returncode, "--server tornado" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:9000", "http://localhost:9000", 101),  # through an SSH tunnel
        ("localhost:9000", "https://maps.example", 101),  # through a proxy that rewrites Host
        ("maps.example", "https://maps.example", 101),
        ("localhost:9000", "http://other.example", 403),
        ("localhost:9000", "http://localhost:9001", 403),
        ("other.example", "http://other.example", 403),
    ],
)
def test_websocket_origin_must_match_host_or_be_allowed(
    start_server, demo_directory, host, origin, status
):
    url = start_server(demo_directory, "--allow-host", "https://maps.example/")
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    key = "AAAAAAAAAAAAAAAAAAAAAA=="
    response = send_request(url, "/ws", Host=host, Origin=origin, Sec_WebSocket_Key=key, **upgrade)
    assert response.status == status


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--allow-host", "https://maps.example/explorer"),
        ("--allow-host", "maps.example:port"),
        ("--allow-host", ""),
        ("--prefix", "/a(b"),
    ],
)
def test_invalid_server_option_is_named_in_error(run_cli, option, value):
    result = run_cli("serve", option, value)
    assert (result.exit_code, f"Invalid {option} {value!r}" in result.stderr) == (2, True)


def test_prefix_applies_to_login_and_logout(start_server, visit_url, tmp_path):
    credentials_path = tmp_path / "credentials.json"
    credentials_path.write_text(json.dumps({"guest": "for the test"}))
    url = start_server(
        write_tiles(tmp_path / "model"), "--prefix", "maps/v1/", "--basic-auth", credentials_path
    )
    assert urlsplit(url).path == "/maps/v1/"
    page, urls = visit_url(url).page, []
    page.on("request", lambda request: urls.append(urlsplit(request.url)))
    page.locator("[name=username]").fill("guest")
    page.locator("[name=password]").fill("for the test")
    page.keyboard.press("Enter")
    page.locator(".count [role=status]", has_text=re.compile("in 4 tiles")).wait_for()
    page.goto(url + "logout")
    page.goto(url)
    page.locator("[name=username]").wait_for()
    paths = [request_url.path for request_url in urls if request_url.scheme == "http"]
    assert "/maps/v1/logout" in paths
    assert [path for path in paths if not path.startswith("/maps/v1/")] == []


def test_lcexplore_serve_rejects_foreign_host(start_server, demo_directory):
    assert send_request(start_server(demo_directory), Host="localhost.other.example").status == 403


def test_allowed_host_works_with_basic_auth(tmp_path, visit_url):
    credentials_path = tmp_path / "credentials.json"
    credentials_path.write_text(json.dumps({"guest": "for the test"}))
    options = [
        "--allow-websocket-origin",
        "maps.example",
        "--basic-auth",
        credentials_path,
        "--cookie-secret",
        "x" * 32,
    ]
    with run_panel_serve(tmp_path, *options, "--args", write_tiles(tmp_path / "model")) as server:
        response = send_request(server.url, Host="maps.example")
        assert response.status == 302 and "login" in response.headers["Location"]
        assert send_request(server.url, Host="other.example").status == 403
        app = visit_url(server.url)
        app.page.locator("[name=username]").fill("guest")
        app.page.locator("[name=password]").fill("for the test")
        app.page.keyboard.press("Enter")
        app.page.locator(".count [role=status]", has_text=re.compile("in 4 tiles")).wait_for()


@pytest.mark.parametrize(
    ("client", "host", "is_allowed"),
    [
        ("127.0.0.1", "localhost:5006", True),
        ("::1", "[::1]:5006", True),
        ("::ffff:127.0.0.1", "127.0.0.1", True),
        ("192.0.2.7", "localhost:5006", False),
        ("192.0.2.7", "192.0.2.1:5006", False),
        ("127.0.0.1", "127.0.0.1.other.example", False),
        (None, "localhost", False),
    ],
)
def test_host_policy_with_mocked_clients(client, host, is_allowed):
    request = SimpleNamespace(remote_ip=client, host=host)
    assert host_policy.HostPolicy().is_allowed(request) == is_allowed
    assert host_policy.HostPolicy(is_shared=True).is_allowed(request) == ("example" not in host)
    if not is_allowed:
        with pytest.raises(HTTPError, match="403"):
            host_policy.process_request(request)
