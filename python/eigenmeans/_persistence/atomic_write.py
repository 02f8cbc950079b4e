"""Atomic replacement of an output file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
lazy import shutil
lazy from pathlib import Path
lazy from tempfile import TemporaryDirectory


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename that file to `path` if the block raises no exception.

    The temporary path does not exist yet, and has the suffix of `path` in lowercase. A symbolic link at
    `path` is followed. A replaced file keeps its owner, group, mode and extended attributes.

    Raises
    ------
    PermissionError
        If `path` is read-only (for root too), or its owner or group cannot be kept.
    FileNotFoundError
        If the directory of `path` does not exist.
    ValueError
        If `path` exists and is not a regular file.

    These are raised before the block runs, so that no work is lost.
    """
    name, target = os.fspath(path), Path(os.path.realpath(os.fsdecode(path)))
    _check_writable(target, name)
    # A rename is atomic only within one file system, so the directory is next to the target. Its mode 0o700
    # hides the new content until the file has its final permissions.
    with TemporaryDirectory(prefix=".eigenmeans-", dir=target.parent) as directory:
        if target.exists():
            probe = Path(directory, "probe")
            probe.touch()
            _copy_ownership(target, probe, name)
        temporary_path = Path(directory, "output" + Path(os.fsdecode(path)).suffix.lower())
        yield temporary_path
        with open(temporary_path, "rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            _check_writable(target, name)
            _copy_ownership(target, temporary_path, name)
            shutil.copystat(target, temporary_path)  # After chown, which clears the set-ID bits.
            os.utime(temporary_path)  # copystat also copied the old modification time.
        os.replace(temporary_path, target)


def _check_writable(target: Path, name: str) -> None:
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {name!r}: its directory does not exist. Create it first.")
    if target.exists():
        if not target.is_file():
            raise ValueError(f"Cannot write {name!r}: it is not a regular file. Choose another path.")
        # A rename ignores the mode of the file that it replaces, and os.access ignores it for root.
        if not target.stat().st_mode & stat.S_IWUSR or not os.access(target, os.W_OK):
            raise PermissionError(
                f"Cannot write {name!r}: the file is read-only. Make it writable, or choose another path."
            )
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {name!r}: its directory is read-only. Choose another path.")


def _copy_ownership(source: Path, destination: Path, name: str) -> None:
    expected, actual = source.stat(), destination.stat()
    if (actual.st_uid, actual.st_gid) != (expected.st_uid, expected.st_gid):
        try:
            os.chown(destination, expected.st_uid, expected.st_gid)
        except OSError as error:
            raise PermissionError(
                f"Cannot replace {name!r}: this user cannot keep its owner {expected.st_uid} and group "
                f"{expected.st_gid}. Delete the file first, or choose another path."
            ) from error
