"""The flags of Flux's controllers that change what they do with an owner."""

import re

from kubectl_fluxdiff.support.records import record

_FLAG = re.compile(r"--(default-service-account|no-cross-namespace-refs|no-remote-bases)(?:=([\w.-]*))?")


@record
class ControllerFlags:
    default_service_account: str = ""
    no_cross_namespace_refs: bool = False
    no_remote_bases: bool = False

    @classmethod
    def parse(cls, arguments: str) -> "ControllerFlags":
        """Find the flags anywhere in a text, such as a patch. Of two that disagree, the later one counts."""
        found = {match[1]: match[2] for match in _FLAG.finditer(arguments)}

        def is_on(flag: str) -> bool:
            return flag in found and found[flag] in (None, "true")

        return cls(
            found.get("default-service-account") or "", is_on("no-cross-namespace-refs"), is_on("no-remote-bases")
        )
