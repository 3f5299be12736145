"""The subcommands. Each module or package has a Typer named `app`."""
