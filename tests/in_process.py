"""Running a command without the seconds that a new Python takes to import it."""

from calograin.cli.main import app
from typer.testing import CliRunner


def printed_by(*arguments):
    """A mistake in the input raises its UserError."""
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
