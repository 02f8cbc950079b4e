"""Atomic replacement of output files."""

import os
import stat

import pytest

import eigenmeans as em
from eigenmeans._persistence.atomic_write import atomic_write

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing a file's owner requires root")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "result.CSV"
    path.write_text("old")
    return path


def write_text(path, text="new"):
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text)


def assert_only_file(path, text):
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == text


def test_target_is_replaced_when_block_ends(path):
    os.utime(path, (0, 0))
    with atomic_write(path) as temporary_path:
        assert temporary_path.suffix == ".csv"
        assert stat.S_IMODE(temporary_path.parent.stat().st_mode) & 0o077 == 0
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert_only_file(path, "new")
    assert path.stat().st_mtime > 0


def test_interrupt_keeps_old_file(path):
    def write_and_interrupt():
        with atomic_write(path) as temporary_path:
            temporary_path.write_text("partial")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert_only_file(path, "old")


def test_new_file_has_default_mode(path):
    write_text(path.with_name("other"))
    assert path.with_name("other").stat().st_mode == path.stat().st_mode


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_save_keeps_symbolic_link_and_mode(mode, path):
    path.chmod(mode)
    link = path.with_name("link")
    link.symlink_to(path)
    em.save(em.KMeans(5), link)
    assert em.load(path).n_clusters == 5
    assert stat.S_IMODE(path.stat().st_mode) == mode


@requires_root
@pytest.mark.parametrize("ownership", [(1234, 2345), (0, 2345), (1234, 0)])
def test_save_keeps_owner_and_group(ownership, path):
    os.chown(path, *ownership)
    path.chmod(0o2750)
    em.save(em.KMeans(5), path)
    assert (path.stat().st_uid, path.stat().st_gid) == ownership
    assert stat.S_IMODE(path.stat().st_mode) == 0o2750


@requires_root
def test_ownership_that_cannot_be_kept_raises_before_writing(path, monkeypatch):
    def deny_chown(*arguments):
        raise PermissionError("Operation not permitted")

    os.chown(path, 1234, 2345)
    monkeypatch.setattr(os, "chown", deny_chown)
    with pytest.raises(PermissionError, match="owner 1234 and group 2345"), atomic_write(path):
        pytest.fail("The block must not run.")
    assert_only_file(path, "old")


@pytest.mark.parametrize("mode", [0o444, 0o400, 0o555])
def test_save_rejects_read_only_file(mode, path):
    path.chmod(mode)
    with pytest.raises(PermissionError, match=r"result\.CSV.*read-only"):
        em.save(em.KMeans(), path)
    assert_only_file(path, "old")


def test_invalid_target_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="not a regular file"):
        write_text(tmp_path)
    with pytest.raises(FileNotFoundError, match="directory does not exist"):
        write_text(tmp_path / "missing" / "file")
