"""Other repositories to fetch from, and the product's sources resolved in this process."""

import hashlib
import io
import json
import os
import tarfile

from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver
from kubectl_fluxdiff.sources.store import SourceStore
from scripts.testbed.checkout import Checkout

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
FLUX_LAYER = "application/vnd.cncf.flux.content.v1.tar+gzip"


class Upstream(Checkout):
    """A repository that a `GitServer` serves at `url`."""

    def __init__(self, server, name):
        super().__init__(server.folder / name, f"{server.url}/{name}/checkout")

    def release(self, tag, path="version"):
        """Commit with the tag's name in a file, give that an annotated tag, and return the commit."""
        self.write(path, tag)
        self.commit()
        self.git("tag", "--annotate", "--message=release", tag)
        return self.git("rev-parse", "HEAD")


def use_environment_of(repo, monkeypatch):
    """Let the code under test see the checkout's own home, and nothing of the developer's."""
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in repo.env.items():
        monkeypatch.setenv(name, value)


def resolver(checkout, *declared, fetcher=None):
    world = World(None, KnownSecrets())
    world.declarations.replace(ObjectId("", "", "", ""), {ObjectId.of(c): RenderedObject(c) for c in declared})
    return SourceResolver(checkout, SourceStore(fetcher), RecordedInputs(world, Reads()), Locations())


def contents(tree):
    return {path: tree.read(path).decode() for path in tree.walk()}


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def packed(files, links=()):
    """A tar.gz of `files`, which maps paths to texts, and of symbolic `links`, each a path and a target."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return buffer.getvalue()


def oci_manifest(layers):
    """`layers` maps media types to contents. The configuration is the blob `{}`."""

    def described(media_type, content):
        return {"mediaType": media_type, "digest": digest(content), "size": len(content)}

    config = described("application/vnd.cncf.flux.config.v1+json", b"{}")
    listed = [described(*layer) for layer in layers.items()]
    return json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": listed}).encode()
