"""Editing and damaging SOPS files."""

import json
import re

SOPS = {"provider": "sops"}


def set_value(repo, path, keys, value):
    """`sops set`, which keeps the ciphertext of every other value."""
    index = "".join(f"[{json.dumps(key)}]" for key in keys)
    repo.call("env", f"SOPS_AGE_KEY_FILE={repo.key_file}", "sops", "set", path, index, json.dumps(value))


def corrupt(repo, path):
    """The first value stays well formed, but no longer decrypts."""
    repo.write(path, re.sub(r"(?<=GCM,data:).", lambda old: "Q" if old[0] != "Q" else "R", repo.read(path), count=1))


def conflict(repo, path, before="sops:\n"):
    repo.edit(path, before, f"<<<<<<< ours\n=======\n>>>>>>> theirs\n{before}")


def files_in(problems):
    return {problem["file"] for problem in problems if "file" in problem}
