import json
import os
import stat
from pathlib import Path

import pytest

from kubectl_fluxdiff.adapters.build_cache import BuildCache
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize.cache_policy import output_may_be_cached

KEY = b"\x01" * 32
CIPHERTEXT = "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "cache/builds"
    BuildCache(folder, lambda: "v5").put(KEY, b"output")
    return folder


def test_a_later_run_finds_an_entry(folder):
    assert BuildCache(folder, lambda: "v5").get(KEY) == b"output"


def test_another_version_of_kustomize_misses(folder):
    assert BuildCache(folder, lambda: "v6").get(KEY) is None


@pytest.mark.parametrize("damage", [lambda entry: entry[:-1], lambda entry: b"", lambda entry: entry[:-1] + b"x"])
def test_a_damaged_entry_is_a_miss(folder, damage):
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert BuildCache(folder, lambda: "v5").get(KEY) is None


def test_an_entry_under_another_name_is_a_miss(folder):
    (folder / KEY.hex()).rename(folder / bytes(32).hex())
    assert BuildCache(folder, lambda: "v5").get(bytes(32)) is None


def test_only_the_user_can_read_the_cache(folder):
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]


def test_a_folder_that_is_open_to_others_is_not_trusted(folder):
    folder.chmod(0o755)
    assert BuildCache(folder, lambda: "v5").get(KEY) is None


def test_a_cache_that_cannot_be_made_is_no_error(folder):
    cache = BuildCache(folder / KEY.hex() / "below-a-file", lambda: "v5")
    cache.put(KEY, b"output")
    assert cache.get(KEY) is None


def test_a_relative_folder_is_never_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BuildCache(Path("~/.cache"), lambda: "v5").put(KEY, b"output")
    assert not list(tmp_path.iterdir())


def test_the_least_recently_used_entries_go_to_keep_the_limit(folder):
    cache = BuildCache(folder, lambda: "v5", most_bytes=1_000_000)
    keys = [number.to_bytes(32) for number in range(30)]
    for age, key in enumerate(keys):
        cache.put(key, bytes(100_000))
        os.utime(folder / key.hex(), (age, age))
        assert cache.get(KEY) == b"output"
        assert sum(entry.stat().st_size for entry in folder.iterdir()) <= 1_000_000
    assert cache.get(keys[0]) is None
    assert cache.get(keys[-1]) is not None


def secret(**fields):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, **fields}


def holder(**spec):
    return {"apiVersion": "example.test/v1", "kind": "Holder", "metadata": {"name": "a"}, "spec": spec}


PLAIN = secret(stringData={"password": "plain"})


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (PLAIN, False),
        (secret(data={"a": CIPHERTEXT, "b": "cGxhaW4="}), False),
        (holder(resources=[PLAIN]), False),
        (holder(patch=json.dumps(PLAIN)), False),
        (holder(patch=yamlio.dump(PLAIN)), False),
        (holder(target={"kind": "Secret"}, patch='[{"op": "add", "path": "/data/a", "value": "cGxhaW4="}]'), False),
        (secret(data={"a": CIPHERTEXT}), True),
        (holder(valuesFrom=[{"kind": "Secret", "name": "db"}]), True),
        (holder(data=[{"kind": "ExternalSecret"}, {"kind": "SecretStore"}]), True),
    ],
)
def test_output_with_a_plain_secret_is_not_for_the_cache(manifest, expected):
    assert output_may_be_cached([yamlio.dump(manifest)]) is expected
