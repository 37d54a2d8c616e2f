"""Write the table of the fields of Flux's kinds, from the CRDs of its controllers and of Flux Operator.

    python -m scripts.derive_flux_schemas FOLDER...

Each folder is named after a release, as in 2.9, and holds the files of each project's config/crd/bases.
kubectl_fluxdiff/model/flux_schemas.py describes the format.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from kubectl_fluxdiff.forecast.api_server.definitions import schema_in
from kubectl_fluxdiff.model.flux_schemas import TABLE
from kubectl_fluxdiff.model.objects import CRD, defined_kind
from kubectl_fluxdiff.support.documents import Json

# Flux Operator adds its kinds to these lists when it installs the CRDs of notification-controller.
OPERATOR_KINDS = ("FluxInstance", "ResourceSet", "ResourceSetInputProvider")
LISTS_OF_REFERENCES = {"Alert": "eventSources", "Receiver": "resources"}


def lines(crd: Json) -> Iterator[str]:
    kind = defined_kind(crd)
    for version in crd["spec"]["versions"]:
        if version["served"] and (schema := schema_in(crd, version["name"])):
            if "statusApart" in schema:
                # An apply cannot set the status, so it is never checked.
                del schema["properties"]["status"]
            if name := LISTS_OF_REFERENCES.get(kind.name):
                reference = schema["properties"]["spec"]["properties"][name]["items"]
                reference["properties"]["kind"]["enum"] += OPERATOR_KINDS
            text = json.dumps(schema, sort_keys=True, separators=(",", ":"))
            yield f"{kind.group}/{version['name']} {kind.name} {text}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER", help="the CRDs of one release")
    releases: dict[str, list[str]] = {}
    for folder in sorted(parser.parse_args().folders):
        documents = [doc for file in folder.glob("*.yaml") for doc in yaml.safe_load_all(file.read_bytes())]
        if not (crds := [doc for doc in documents if doc and doc["kind"] == CRD.name]):
            parser.error(f"{folder} holds no CRD")
        for line in (line for crd in crds for line in lines(crd)):
            releases.setdefault(line, []).append(folder.name)
    TABLE.write_text("".join(f"{','.join(releases[line])} {line}" for line in sorted(releases)), encoding="utf-8")


if __name__ == "__main__":
    main()
