"""The ``eigenmeans`` command."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

lazy import click
lazy import duckdb

lazy from .commands import eigenmeans

_REQUIRED_PACKAGES = ("click", "duckdb", "matplotlib", "pyarrow")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line.

    Parameters
    ----------
    arguments : sequence of str, optional
        The command-line arguments after the program name. Default: ``sys.argv[1:]``.

    Returns
    -------
    int
        The exit status: 0 for success, 1 for a failed run, 2 for wrong usage, 130 if interrupted.
    """
    if not all(map(find_spec, _REQUIRED_PACKAGES)):
        return _report_error("the command line requires the 'cli' extra: pip install 'eigenmeans[cli]'", 1)

    try:
        with _convert_signals_to_interrupt():
            eigenmeans.main(arguments, prog_name="eigenmeans", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _report_error(error.format_message(), error.exit_code)
    except RuntimeError as error:  # click and DuckDB both convert KeyboardInterrupt to RuntimeError.
        if not isinstance(error, click.Abort) and str(error) != "Query interrupted":
            raise
        return _report_error("interrupted", 130)
    except MemoryError as error:
        return _report_error(f"out of memory. {error}", 1)
    except (ValueError, OSError, duckdb.Error) as error:
        return _report_error(str(error), 1)
    return 0


@contextmanager
def _convert_signals_to_interrupt() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM and SIGHUP, so that temporary files are removed."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGTERM, signal.SIGHUP):
                if (
                    signal.getsignal(signal_number) == signal.SIG_DFL
                ):  # An ignored signal (nohup) stays ignored.
                    signal.signal(signal_number, signal.default_int_handler)
                    stack.callback(signal.signal, signal_number, signal.SIG_DFL)
        yield


def _report_error(message: str, status: int) -> int:
    print("eigenmeans:", *message.split(), file=sys.stderr)
    return status
