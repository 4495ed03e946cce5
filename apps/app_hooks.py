"""Bokeh server hooks, imported before `panel serve apps/` starts listening."""

from explorer.ui.server import host_policy, preload

host_policy.install()
process_request = host_policy.process_request


def on_server_loaded(server_context: object) -> None:
    preload.start_preload()
