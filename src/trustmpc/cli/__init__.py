"""The `trustmpc` command. Its modules import nothing heavy until a command runs."""

from trustmpc.cli.app import main

__all__ = ["main"]
