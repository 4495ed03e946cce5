"""Restricts the server to this machine unless the user has chosen to share it.

`panel serve` binds every interface, and the only request hook that it gives an app,
`process_request`, does not see static files or the login page. `install` therefore wraps the
constructors that run after the app's hooks are imported, and changes only their documented
arguments and routes.
"""

import re
import sys
from dataclasses import dataclass
from functools import wraps
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

import panel as pn
from bokeh.server.tornado import BokehTornado
from bokeh.server.util import match_host
from bokeh.settings import settings
from panel.io.asgi import PanelASGI
from panel.io.resources import DIST_DIR
from panel.io.server import Server
from tornado.httputil import HTTPServerRequest, split_host_and_port
from tornado.routing import Matcher, Rule
from tornado.web import ErrorHandler, HTTPError

from explorer.core.errors import InputError

LOOPBACK = "127.0.0.1"
# Without these, the login and logout pages request a web font and an icon from other hosts.
_OFFLINE_PAGE_CONFIG = {
    "favicon": str(DIST_DIR / "images" / "favicon.ico"),
    "theme_config": {"typography": {"fontFamily": "system-ui, sans-serif"}},
}


def _parse_address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(name.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(name: str) -> bool:
    """Return whether the host name or IP address `name` denotes this machine."""
    address = _parse_address(name)
    return address.is_loopback if address else name.lower() == "localhost"


def parse_host(text: str) -> str:
    """Return ``host[:port]`` from a value of ``--allow-host``, which may be a URL."""
    match = re.fullmatch(r"(?:https?://)?([\w*.-]+(?::\d{1,5})?)/?", text.strip().lower())
    if match is None:
        raise InputError(
            f"Invalid --allow-host {text!r}: expected a host name with an optional port, such as "
            "maps.example or maps.example:8443. A URL path belongs in --prefix."
        )
    return match[1].removesuffix(":443")  # browsers omit the default port from Origin


def parse_prefix(text: str) -> str:
    """Return a value of ``--prefix`` with a leading slash and no trailing one, or ``""``."""
    if not re.fullmatch(r"[\w./~-]*", text, re.ASCII):
        raise InputError(
            f"Invalid --prefix {text!r}: expected a URL path of letters, digits and ._~-, "
            "such as /explorer."
        )
    return "".join(f"/{segment}" for segment in text.split("/") if segment)


@dataclass
class HostPolicy(Matcher):
    """A Tornado route matcher for the requests that must be refused.

    Attributes
    ----------
    is_shared : bool
        Whether the user bound an address other than loopback.
    host_names : tuple of str
        Further host names that the user allowed, such as a proxy's.
    """

    is_shared: bool = False
    host_names: tuple[str, ...] = ()

    def is_allowed(self, request: Any) -> bool:
        """Return whether the client address and the Host header of `request` are allowed."""
        host = split_host_and_port(request.host.lower())[0]
        if any(match_host(host, name) for name in self.host_names):
            return True
        # Host is checked as well as the client address to prevent DNS rebinding.
        if self.is_shared:
            return is_loopback(host) or _parse_address(host) is not None
        return is_loopback(request.remote_ip or "") and is_loopback(host)

    def match(self, request: HTTPServerRequest) -> dict[str, Any] | None:
        if not self.is_allowed(request):
            return {}
        # Bokeh's origin list cannot name every address or tunnel of an allowed page. Tornado
        # skips that check for a websocket without Origin, so drop it where it is same-origin.
        origin = request.headers.get("Origin", "").lower().partition("://")[2]
        if "Upgrade" in request.headers and origin == request.host.lower():
            del request.headers["Origin"]
        return None


_policy = HostPolicy()  # per process, like the server that it guards


def process_request(request: Any) -> dict[str, Any]:
    """Refuse a disallowed session request on a server that was created before `install`."""
    if not _policy.is_allowed(request):
        raise HTTPError(403)
    return {}


def install() -> None:
    """Apply the host policy to every server that this process creates from now on."""
    if hasattr(Server.__init__, "__wrapped__"):
        return
    init_server, init_application = Server.__init__, BokehTornado.__init__

    @wraps(init_server)
    def init_guarded_server(server: Any, *arguments: Any, **options: Any) -> None:
        if not options.get("unix_socket"):
            options["address"] = options.get("address") or LOOPBACK
        origins = [*(options.get("allow_websocket_origin") or ()), *settings.allowed_ws_origin()]
        names = (split_host_and_port(origin.lower())[0] for origin in origins)
        _policy.is_shared = not is_loopback(options.get("address") or "")
        _policy.host_names = tuple(name for name in names if not is_loopback(name))
        pn.config.page_config = _OFFLINE_PAGE_CONFIG | pn.config.page_config
        init_server(server, *arguments, **options)

    @wraps(init_application)
    def init_guarded_application(application: Any, *arguments: Any, **options: Any) -> None:
        # Each of --num-loops has its own application. Added handlers precede the original ones.
        init_application(application, *arguments, **options)
        application.add_handlers(".*", [Rule(_policy, ErrorHandler, {"status_code": 403})])

    def refuse_asgi(*arguments: Any, **options: Any) -> None:
        sys.exit("This app needs --server tornado: its host check does not cover ASGI servers.")

    Server.__init__, BokehTornado.__init__ = init_guarded_server, init_guarded_application
    PanelASGI.__init__ = refuse_asgi
