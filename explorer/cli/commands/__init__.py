"""The subcommands. Each module defines `register_commands(app)`."""
