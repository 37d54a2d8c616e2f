"""The user's sops program. Its error text may quote plaintext, so none of it leaves this module."""

import os
import threading

from kubectl_fluxdiff.adapters.runtime import Finished, Runtime
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError, UnavailableError
from kubectl_fluxdiff.support.records import record

_AT_ONCE = 16
_WRONG_MAC = (51, 52)
_NO_KEY = 128
_DAMAGE = {
    25: "a value does not decrypt: it was altered, renamed or moved, or is plain where ciphertext belongs",
    1: "sops cannot read it or its sops block",
    2: "sops crashed on it; a plain number may stand where ciphertext belongs",
    4: "its content cannot be written in the format that its key's name asks for",
}


class NoKeyError(UnavailableError):
    pass


class DamagedError(FluxdiffError):
    pass


@record
class Plaintext:
    content: bytes
    stale_mac: bool


class Sops:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._slots = threading.Semaphore(_AT_ONCE)

    def decrypt(self, content: bytes, input_type: str, output_type: str) -> Plaintext:
        options = ["--input-type", input_type, "--output-type", output_type]
        done = self._run(content, options)
        stale_mac = done.code in _WRONG_MAC
        if stale_mac:
            done = self._run(content, ["--ignore-mac", *options])
        if done.code == 0:
            return Plaintext(done.stdout, stale_mac)
        if done.code == _NO_KEY:
            raise NoKeyError("no key for this file")
        if "flag provided but not defined" in done.stderr + done.stdout.decode(errors="replace"):
            raise ProgramError("sops is too old; install 3.7 or later")
        if done.code not in _DAMAGE:
            raise ProgramError(f"sops failed with exit status {done.code}")
        raise DamagedError(f"this file is damaged: {_DAMAGE[done.code]}")

    def _run(self, content: bytes, options: list[str]) -> Finished:
        # Ciphertext goes through a file, which every version of sops reads on every system.
        with self._slots, self._runtime.folder({"encrypted": content}) as folder:
            command = ["sops", "--config", os.devnull, "--decrypt", *options, str(folder / "encrypted")]
            return self._runtime.run(command, may_prompt=True)
