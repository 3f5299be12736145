"""The subcommands. Each module has a Typer named `app`."""
