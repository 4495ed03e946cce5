"""`lcexplore serve`"""

import secrets
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from explorer.cli.inputs import add_input_options
from explorer.cli.terminal import print_notes, print_stderr, print_stdout
from explorer.core.errors import InputError

ReviewOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The file that stores the review list.")
]


def register_commands(app: typer.Typer) -> None:
    app.command("serve")(add_input_options(run_serve, opener=dict))


def run_serve(
    options: dict[str, Any],
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 is any free.")] = 5006,
    address: Annotated[
        str, typer.Option(metavar="A", help="Any but loopback shares the app with the network.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name under which others open it; repeatable."),
    ] = None,
    prefix: Annotated[
        str, typer.Option(metavar="PATH", help="The URL path under which a proxy forwards it.")
    ] = "",
    basic_auth: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, help="Ask to log in: JSON of user to password."),
    ] = None,
    review: ReviewOption = None,
    show: Annotated[bool, typer.Option("--show", help="Open it in the browser.")] = False,
) -> None:
    """Serve the app. Without DATA it opens ./data, or else a synthetic demo."""
    import panel as pn

    from explorer.ui.server import host_policy, preload
    from explorer.ui.server.session import APP_TITLE, SessionFactory

    allowed_hosts = [host_policy.parse_host(text) for text in allow_host or ()]
    prefix = host_policy.parse_prefix(prefix)
    session_factory = SessionFactory(lambda: options | {"review": review})
    print_notes(session_factory.get_dataset().notes)
    is_shared = not host_policy.is_loopback(address)
    if is_shared:
        allowed_hosts.append(socket.gethostname().lower())
        if ":" not in address:  # not IPv6
            allowed_hosts.append(address)
    login_options = {"basic_auth": str(basic_auth), "cookie_secret": secrets.token_hex(32)}
    host_policy.install()
    try:
        server = pn.io.server.get_server(
            lambda: session_factory.create_page(),
            port=port,
            address=address,
            websocket_origin=allowed_hosts,
            prefix=prefix,
            title=APP_TITLE,
            **(login_options if basic_auth else {}),
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {address}:{port}: {error.strerror}.") from error
    if is_shared and not basic_auth:
        print_stderr(
            "Note: anyone who can reach this address can see the data; --basic-auth adds a login."
        )
    host = "localhost" if address in (host_policy.LOOPBACK, "0.0.0.0") else address
    host = f"[{host}]" if ":" in host else host
    print_stdout(f"Serving at http://{host}:{server.port}{prefix}/ (Ctrl+C stops it)")
    server.start()
    preload.start_preload()
    if show:
        server.io_loop.add_callback(server.show, "/")
    server.io_loop.start()


def parse_server_options(arguments: Sequence[str]) -> dict[str, Any]:
    """Parse the arguments after `panel serve apps/ --args` as `lcexplore serve` does."""
    parsed_options: dict[str, Any] = {}

    def collect_options(options: dict[str, Any], review: ReviewOption = None) -> None:
        parsed_options.update(options, review=review)

    app = typer.Typer(add_completion=False)
    app.command()(add_input_options(collect_options, opener=dict))
    try:
        app(list(arguments), prog_name="panel serve apps/ --args", standalone_mode=False)
    except Exception as error:  # Typer does not export the base class of its usage errors
        raise InputError(f"After --args: {error}") from error
    return parsed_options
