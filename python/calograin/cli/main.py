"""The program. Each command imports its stage only when it runs, so that --help is quick."""

import signal
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from calograin import paths
from calograin.cli import comparing, hits, inferring, simulating, studies
from calograin.errors import UserError

app = typer.Typer(
    help="How finely does this calorimeter need to be read out?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


COMMANDS = (
    studies.run,
    studies.init,
    simulating.simulate,
    hits.inspect,
    hits.merge,
    inferring.infer,
    hits.show,
    comparing.validate,
    comparing.compare,
)
for command in COMMANDS:
    app.command()(command)


@app.command()
def path(name: Annotated[str, Argument(help="steering, plugins, a geometry's name or a model's.")]) -> None:
    """Print the path of a file that ships with calograin."""
    print(paths.shipped_path(name))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"calograin {version('calograin')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version, and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Unwinding removes partial files and stops child processes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
