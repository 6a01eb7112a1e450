"""Atomic writes, validation of output paths, and unique output names."""

import errno
import os
import stat

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cs_image.errors import InputError
from cs_image.files.output import (
    atomic_write,
    check_output_directory,
    check_outputs,
    make_unique_stems,
)
from cs_image.files.pictures import write_picture


@pytest.fixture
def existing_file(tmp_path):
    (tmp_path / "old.png").write_bytes(b"old")
    return tmp_path / "old.png"


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
@pytest.mark.parametrize("name", ["old.png", "new.png"])
def test_failed_write_leaves_directory_unchanged(existing_file, failure, name):
    with (
        pytest.raises(type(failure)) as error_info,
        atomic_write(existing_file.with_name(name)) as file,
    ):
        file.write(b"half")
        raise failure
    assert list(existing_file.parent.iterdir()) == [existing_file]
    assert existing_file.read_bytes() == b"old"
    assert error_info.type is KeyboardInterrupt or name in str(error_info.value)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".npy", ".ppm"])
def test_full_disk_at_last_byte_keeps_existing_file(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    path = tmp_path / f"a{suffix}"
    pixels = np.random.default_rng(0).random((50, 50, 3))
    write_picture(path, pixels)
    original_bytes = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(original_bytes) - 1, limits[1]))
    try:
        with pytest.raises(OSError, match=path.name):
            write_picture(path, pixels)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [original_bytes]


def test_new_file_gets_parent_directories_and_default_permissions(existing_file):
    new_path = existing_file.parent / "a" / "b" / "new.png"
    with atomic_write(new_path) as file:
        file.write(b"new")
    assert new_path.read_bytes() == b"new"
    assert new_path.stat().st_mode == existing_file.stat().st_mode


def test_replaced_file_keeps_permissions_and_symlink(existing_file):
    existing_file.chmod(0o600)
    (link := existing_file.with_name("link.png")).symlink_to(existing_file)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink() and existing_file.read_bytes() == b"new"
    assert stat.S_IMODE(existing_file.stat().st_mode) == 0o600


def test_directory_check_leaves_no_files(existing_file):
    check_output_directory(existing_file.parent / "a" / "b")
    assert list(existing_file.parent.iterdir()) == [existing_file]
    with pytest.raises(InputError, match="is not a directory"):
        check_output_directory(existing_file / "results")


def test_read_only_directory_is_rejected(tmp_path, monkeypatch):
    def raise_read_only_error(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("pathlib.Path.touch", raise_read_only_error)
    with pytest.raises(InputError, match="Read-only file system"):
        check_outputs([tmp_path / "a.png"])


def test_output_that_aliases_an_input_is_rejected(existing_file):
    existing_file.with_name("soft.png").symlink_to(existing_file)
    os.link(existing_file, existing_file.with_name("hard.png"))
    for name in ("old.png", "soft.png", "hard.png", "new/../old.png"):
        with pytest.raises(InputError, match="would overwrite the input"):
            check_outputs([existing_file.parent / name], [existing_file])
    with pytest.raises(InputError, match="is a directory"):
        check_outputs([existing_file.parent], [existing_file])
    check_outputs([existing_file], [existing_file.with_name("missing.png")])


def test_stems_are_numbered_only_on_collision():
    names = ["x/a.png", "y/A.jpg", "a-2.png", "b.tif", "é.png", "e\u0301.png"]
    assert make_unique_stems(names) == ["a", "A-3", "a-2", "b", "é", "e\u0301-2"]


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("aA-2", min_size=1, max_size=3), max_size=12))
def test_stems_are_always_unique(stems):
    assert len(
        {stem.lower() for stem in make_unique_stems([f"{stem}.png" for stem in stems])}
    ) == len(stems)
