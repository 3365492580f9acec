"""The `r-parity` command. Subcommands import lazily, so that R starts before NumPy loads."""

import gc
import os
from typing import Any

import click

from harness.cli import (
    export_command,
    import_command,
    setup_commands,
    teaching_commands,
    verification_commands,
)
from harness.cli.interrupts import install_signal_handlers, restore_interrupt
from harness.cli.outputs import InterruptedRunError, ReportingCommand
from harness.cli.streams import install_streams
from harness.errors import wrap_exception
from harness.lazy_libraries import enable_lazy_libraries
from harness.version import __version__


class _CommandGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:  # such as a subcommand's option before its name
            name = next((word for word in args if word in self.commands), "")
            if isinstance(command := self.commands.get(name), ReportingCommand):
                args.remove(name)
                command.report_usage_error(error, args)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with restore_interrupt():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\ninterrupted", err=True)
            ctx.exit(InterruptedRunError.exit_status)
        except click.ClickException, click.exceptions.Exit, click.Abort:
            raise
        except Exception as error:
            # Also for an internal error: Python's exit status 1 would mean a disagreement.
            failure = wrap_exception(error, "running the command")
            click.echo(f"error: {failure}", err=True)
            ctx.exit(failure.exit_status)


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="r-parity")
def commands() -> None:
    """Verify that a statistical result is the same in Python as in R.

    Exit status: 0 verified; 1 a disagreement or a wrong answer; 2 invalid input; 3 unverified.
    """


for _module in (
    verification_commands,
    import_command,
    export_command,
    teaching_commands,
    setup_commands,
):
    for _command in _module.COMMANDS:
        commands.add_command(_command)


def main() -> None:
    """Run the command, with the process-wide settings that a library must not change."""
    # One core is reserved for R, on which idle BLAS threads would spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(max(1, (os.cpu_count() or 1) - 1)))
    # Importing SciPy allocates millions of objects, which the default threshold rescans often.
    gc.set_threshold(1_000_000, 20, 100)
    enable_lazy_libraries()
    install_signal_handlers()
    install_streams()
    try:
        commands(prog_name="r-parity")
    finally:
        gc.freeze()  # avoids a full collection at exit
