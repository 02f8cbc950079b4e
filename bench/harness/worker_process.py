"""A separate Python process for each library.

`multiprocessing` would pass this interpreter's ``sys.path`` to the child, which may be an older Python.
"""

import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from .environment import BenchEnvironment

REPOSITORY_ROOT = Path(__file__).parents[2]


class WorkerProcess:
    """A child interpreter that executes pickled calls. It starts on first use, and again after a crash."""

    def __init__(self, environment: BenchEnvironment, use_older_python: bool = False) -> None:
        self._environment = environment
        self._python = environment.older_python if use_older_python else sys.executable
        self._child: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_child()

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return ``function(*arguments)``, computed in the child."""
        child = self._child = self._child or self._start_child()
        try:
            child.stdin.write(pickle.dumps((function, arguments)))
            child.stdin.flush()
            result = pickle.load(child.stdout)
        except (EOFError, BrokenPipeError):
            self._stop_child()
            raise ChildProcessError(f"the worker process exited with status {child.returncode}") from None
        if isinstance(result, Exception):
            raise result
        return result

    def _start_child(self) -> subprocess.Popen:
        self._environment.export_variables()
        command = [self._python, "-m", __name__, sys.modules["__main__"].__spec__.name]
        return subprocess.Popen(command, cwd=REPOSITORY_ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def _stop_child(self) -> None:
        if self._child:
            self._child.communicate()
            self._child = None


def _serve_requests(parent_main_module: str) -> None:
    """Execute the calls read from stdin until EOF. They may refer to the parent's ``__main__`` module."""
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # redirect stdout to stderr, so that a library's output cannot corrupt the responses
    warnings.simplefilter("ignore")
    sys.modules["__main__"] = import_module(parent_main_module)
    with suppress(EOFError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                responses.write(pickle.dumps(function(*arguments)))
            except Exception as error:
                responses.write(pickle.dumps(error))
            responses.flush()


if __name__ == "__main__":
    _serve_requests(sys.argv[1])
