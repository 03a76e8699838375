import errno
import os
import resource
import stat

import filelock
import pytest
from PIL import Image

from domainbed.core.errors import UserError
from domainbed.core.files import cache_folder, write_text
from domainbed.datasets import ImageFolder, decoding


def load(root):
    return ImageFolder(root, [0], {"image_size": 16})


def caches():
    return {path.stat().st_ino for path in cache_folder().rglob("*.pixels")}


@pytest.mark.parametrize("exists", [False, True])
def test_the_cache_is_closed_to_other_users(tree, tmp_path, exists):
    folder = tmp_path / "cache/domainbed"
    if exists:
        folder.mkdir(parents=True)
        folder.chmod(0o775)
    load(tree)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_changing_permissions_or_dates_keeps_the_cache(tree, monkeypatch):
    fingerprint, before = load(tree).fingerprint(), caches()
    (tree / "east/flat/0.png").chmod(0o600)
    os.utime(tree / "west/flat/0.png", (0, 0))
    monkeypatch.delattr(decoding, "decode_image")
    assert load(tree).fingerprint() == fingerprint
    assert caches() == before


def test_a_stale_cache_stays_until_its_last_user_ends(tree):
    running, before = load(tree), caches()
    Image.new("RGB", (20, 20), "white").save(tree / "east/flat/0.png")
    assert load(tree)[0].images[0].min() == 255
    assert caches() > before
    del running
    load(tree)
    assert len(caches()) == 3


def test_a_file_system_without_locks_gets_a_remedy(tree, monkeypatch):
    def refuse(*args, **options):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.raises(UserError, match="no locks; set XDG_CACHE_HOME"):
        load(tree)


def test_a_failed_write_names_its_file_and_loses_nothing(tree, tmp_path):
    write_text(path := tmp_path / "table.csv", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"table.csv"):
            write_text(path, "new" * 5000)
        with pytest.raises(OSError, match=r"\.pixels"):
            load(tree)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "old"
    assert (
        load(tree)[0].images[-1] == Image.open(tree / "east/tall/7.png").resize((16, 16), 2)
    ).all()
