"""The command line. It only parses and prints; each command lives in the module of its name."""

from importlib import import_module
from pkgutil import iter_modules

import click

from plantfit import __version__
from plantfit.cli import commands


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        found: click.Command = getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)
        return found


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="plantfit")
def main() -> None:
    """From an unknown plant to a model-based controller on a MicroPython board.

    Start with `plantfit demo`, which needs no hardware.
    """
