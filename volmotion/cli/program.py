"""The list of verbs, and the one place where errors become messages and exit codes."""

import signal
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from volmotion import __version__
from volmotion.cli import (
    building,
    evaluating,
    pooling,
    running,
    serving,
    simulating,
    tracing,
    tracking,
    viewing,
)
from volmotion.cli.options import ListOptions
from volmotion.errors import InputError

FAILED, INTERRUPTED = 1, 130
VERBS = (
    simulating.demo,
    simulating.phantom,
    building.info,
    building.register,
    building.fit,
    pooling.population,
    building.daily,
    running.forecast,
    serving.serve,
    serving.replay,
    evaluating.evaluate,
    running.export,
    viewing.view,
    viewing.report,
    tracking.track,
    tracing.trace,
    tracing.finetune,
    tracing.benchmark,
)


class OneLineErrors(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        code = FAILED
        try:
            return super().invoke(ctx)
        except InputError as error:
            message = str(error)
        except BrokenPipeError:
            # The reader, such as `head`, has seen enough. typer ends quietly.
            raise
        except OSError as error:
            message = f"{error.filename or 'A file cannot be read or written'}: {error.strerror or error}."
        except MemoryError:
            message = "There is not enough memory. Crop the images, or use a larger machine."
        except KeyboardInterrupt:
            message, code = "Interrupted. No partial output was left.", INTERRUPTED
        typer.echo(f"volmotion: {' '.join(message.splitlines())}", err=True)
        raise typer.Exit(code)


app = typer.Typer(
    cls=OneLineErrors,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Rich tracebacks can show local variables, and so patient data.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for verb in VERBS:
    app.command(cls=ListOptions)(verb)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"volmotion {__version__}")
        raise typer.Exit


@app.callback()
def volmotion(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Model breathing motion from a 4D MRI, follow it in cines and forecast it in 3D.

    For research only: not a medical device. Start with `volmotion demo`.
    """


def main() -> None:
    # Job schedulers stop a program with SIGTERM, which would otherwise skip the tidying up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="volmotion")
