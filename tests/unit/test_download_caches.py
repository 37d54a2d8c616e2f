"""The caches of downloads keep what was used last."""

import os

from kubectl_fluxdiff.adapters import caches

MIB = 1 << 20


def test_the_least_recently_used_entries_go_first(tmp_path):
    (tmp_path / "commit").mkdir()
    for name in ("commit/pack", "read", "old", "newer"):
        caches.write(tmp_path / name, bytes(MIB))
    for age, name in enumerate(("read", "commit", "old", "newer")):
        os.utime(tmp_path / name, (age, age))
    assert caches.read(tmp_path / "read")

    caches.trim(tmp_path, 5 * MIB // 2)

    assert sorted(os.listdir(tmp_path)) == ["newer", "read"]


def test_storing_trims_but_spares_what_another_run_may_be_reading(tmp_path):
    for name in ("old", "in-use"):
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, caches.MOST_BYTES)
    os.utime(tmp_path / "old", (0, 0))

    caches.write(tmp_path / "new", b"new")

    assert sorted(os.listdir(tmp_path)) == ["in-use", "new"]


def test_a_damaged_entry_is_a_miss(tmp_path):
    caches.write(tmp_path / "entry", b"whole")
    (tmp_path / "entry").write_bytes((tmp_path / "entry").read_bytes()[:-1])
    assert caches.read(tmp_path / "entry") is None
