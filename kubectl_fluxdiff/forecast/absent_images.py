"""`--check-images`: the images that a change brings in, and that their registry lacks."""

from collections.abc import Iterable, Iterator

from kubectl_fluxdiff.adapters.images import Image, Registries
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.compare.comparison import Outcomes
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Snapshot
from kubectl_fluxdiff.model.objects import CONFIG_MAP, CRD, SECRET
from kubectl_fluxdiff.model.problems import Problem, listed
from kubectl_fluxdiff.model.report import CHANGES, Risk
from kubectl_fluxdiff.model.workloads import containers_of, images_in, pod_spec_path
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import twin_pair
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import map_leaves
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.unknown import STAND_IN, Unknown, as_written

_AT_ONCE = 16


class ImageCheck:
    """One serves all the clusters of a run, so that each image is asked for once."""

    def __init__(self, runtime: Runtime, secrets: KnownSecrets) -> None:
        self._registries = Registries(runtime)
        self._secrets = secrets
        self._unchecked: dict[str, str] = {}

    def marked(self, merge: Snapshot, outcomes: Outcomes) -> Outcomes:
        new = {
            (owner, outcome.id): dict(self._new_images(outcome, merge))
            for owner, own in outcomes.items()
            for outcome in own
        }
        images = {text: image for found in new.values() for text, image in found.items()}
        absent = dict(zip(images, parallel_map(self._is_absent, images.items(), _AT_ONCE), strict=True))

        def with_risk(outcome: Outcome, texts: Iterable[str]) -> Outcome:
            lacking = listed(text for text in texts if absent[text])
            return outcome.marked(Risk.DANGLING, f"the registry has no image {lacking}") if lacking else outcome

        return {owner: [with_risk(o, new[owner, o.id]) for o in own] for owner, own in outcomes.items()}

    def warnings(self) -> list[Problem]:
        if not self._unchecked:
            return []
        texts = sorted(self._unchecked)
        causes = listed((self._unchecked[text] for text in texts), 3)
        return [Problem("warning", f"cannot tell whether {listed(texts)} can be pulled: {causes}", about_run=True)]

    def _is_absent(self, named: tuple[str, Image]) -> bool:
        try:
            return not self._registries.has(named[1])
        except FluxdiffError as error:
            self._unchecked[named[0]] = error.message
            return False

    def _new_images(self, outcome: Outcome, merge: Snapshot) -> Iterator[tuple[str, Image]]:
        rendered, kind = outcome.rendered, outcome.id.type
        if outcome.action not in CHANGES or rendered is None or kind in (SECRET, CONFIG_MAP, CRD):
            return
        # No image can be spelt like this, so one that has an unknown part does not parse.
        content = map_leaves(rendered.content, lambda _, leaf: "?" if isinstance(leaf, Unknown) else leaf)
        shown = set(images_in(twin_pair(rendered)[1]))
        public = {text for place, text in images_in(content) if (place, text) in shown}
        old = {text for _, text in images_in(as_written(outcome.before or outcome.current))}
        if pod := pod_spec_path(kind):
            pulled = (c for _, c in containers_of(content, pod) if c.get("imagePullPolicy") != "Never")
            public &= {str(container.get("image")) for container in pulled}
        # A chart may add a registry or a suffix to what its values say, so an image that it renders is judged there.
        release = merge.evaluations.get(outcome.id)
        made = (text for own in (release.objects if release else ()) for _, text in images_in(as_written(own.content)))
        judged = {_last_name(text) for text in made}
        for text in sorted(public - old):
            image = Image.parse(text)
            is_secret = STAND_IN in text or self._secrets.hide_within(text) != text
            # Outside a pod, a name with no tag is often no image at all, or gets its tag from a chart.
            if image and not is_secret and (pod or image.version) and _last_name(text) not in judged:
                yield text, image


def _last_name(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0]
