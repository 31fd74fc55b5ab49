"""The subcommands, each with its arguments and its `run`."""
