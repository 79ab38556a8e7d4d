"""The `sepcli` command: finds the subcommand, and turns every way of ending into an exit status."""

import ctypes
import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from sepcli import __version__
from sepcli.errors import SepcliError, SkippedInputsError, UsageError
from sepcli.runtime.atomic import discard_temporaries
from sepcli.runtime.command_line import set_command_line
from sepcli.runtime.reporting import describe_error, log, start_logging

COMMANDS = (
    "featurize",
    "train-si",
    "train-sd",
    "eigenvoice",
    "separate",
    "algonquin",
    "export",
    "score",
    "compare",
    "mix",
    "inspect",
    "plot",
)
_THREAD_LIMITS = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class _LazyGroup(click.Group):
    """Imports a subcommand's module only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return import_module(f"sepcli.cli.commands.{cmd_name.replace('-', '_')}").command

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except BrokenPipeError:  # click would make this an ordinary failure
            _exit_by_signal(signal.SIGPIPE)
        except UsageError as error:
            name = ctx.invoked_subcommand or ""
            command = self.get_command(ctx, name) or self
            raise click.UsageError(str(error), click.Context(command, ctx, name)) from error


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sepcli", message="%(prog)s %(version)s")
def group() -> None:
    """Separate two voices on one microphone with models of the speakers.

    \b
    With no enrolment:
      sepcli separate call.mp3 -o out

    \b
    With a directory of recordings for each speaker:
      sepcli featurize ann/ bob/ -o feats.h5
      sepcli train-sd feats.h5 -o sd.h5
      sepcli separate mix.wav --model sd.h5 --speakers ann,bob -o out
    """


def _exit_by_signal(number: int, _frame: object = None) -> NoReturn:
    """End as the signal would have, so that shells and Make see it, but leave no half file."""
    discard_temporaries()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is immune to the signal


def keep_freed_memory() -> None:
    """glibc gives each large array's pages back when it is freed, and the next array faults them in again."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        mallopt(trim_threshold, 128 << 20)
        mallopt(top_pad, 64 << 20)
        mallopt(mmap_threshold, 32 << 20)


def _run_command() -> int:
    try:
        status = group.main(prog_name="sepcli", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        advice = f" See '{context.command_path} --help'." if context else ""
        log.error("%s.%s", error.format_message().rstrip("."), advice)
        return error.exit_code
    except BrokenPipeError:
        _exit_by_signal(signal.SIGPIPE)
    except SkippedInputsError as error:
        if error.input_count > 1:
            log.error(error)
        return 1
    except (SepcliError, OSError, MemoryError) as error:
        log.error(describe_error(error))
        return 1
    return status or 0


def main() -> NoReturn:
    """The entry point. It ends the process."""
    # Our own threads use the cores. The libraries read these when they load, which is later.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    gc.set_threshold(200_000)  # importing numba makes many objects and no garbage
    keep_freed_memory()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _exit_by_signal)
    start_logging()
    set_command_line(sys.argv[1:])
    try:
        status = _run_command()
    except SystemExit as exit:
        status = int(exit.code or 0)
    with suppress(OSError):
        sys.stdout.flush()
    discard_temporaries()
    os._exit(status)  # every file is closed; tearing numba down would take longer than a short job
