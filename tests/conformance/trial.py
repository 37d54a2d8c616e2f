"""One scenario from end to end: reconcile A, predict B, push B, and compare."""

import copy
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from scripts.testbed.local_cluster import ApiError, LocalCluster
from tests.conformance import hand_over, judge, on_call, recording
from tests.conformance.controllers import Controllers
from tests.conformance.git_server import GitServer
from tests.conformance.observing import observe
from tests.conformance.reconciling import Reconciler
from tests.conformance.stage import Stage

_HOLDERS = ("Namespace", "CustomResourceDefinition")


@dataclass
class Verdict:
    disagreements: list = field(default_factory=list)
    unfit: str = ""
    """Why the scenario could not be tried: Flux refused commit A, or the server an edit by hand."""
    output: str = ""
    happened: list = field(default_factory=list)


@dataclass(frozen=True)
class Bench:
    folder: Path
    cluster: LocalCluster
    """The controllers reconcile this one."""
    spare: LocalCluster | None
    """This one has no controller, and takes the records that must equal what the controllers leave."""
    git: GitServer
    registry: str
    controllers: Controllers

    def try_scenario(self, scenario):
        return self._on_stage(scenario, self._try)

    def try_hand_over(self, scenario):
        return self._on_stage(scenario, lambda stage, flux: Verdict(list(hand_over.disagreements(stage, flux))))

    def _on_stage(self, scenario, play):
        namespace = f"run-{secrets.token_hex(4)}"
        url = f"{self.git.url}/{namespace}.git"
        stage = Stage(self.folder / namespace, self.cluster, scenario, namespace, url, self.registry)
        flux = Reconciler(stage, self.git.folder / f"{namespace}.git")
        try:
            return play(stage, flux)
        except (TimeoutError, AssertionError, ApiError, RuntimeError) as error:
            self.cluster.require_servers()
            return Verdict([f"run: {error}"])
        finally:
            flux.withdraw()
            self._clear(stage)

    def _try(self, stage, flux):
        scenario = stage.scenario
        stage.prepare_cluster()
        stage.write_files(scenario.files)
        revision = stage.commit()
        flux.bootstrap()
        if not self.controllers.are_newest:
            flux.reconcile_again()
        if (failing := flux.not_ready()) and not scenario.starts_failing:
            return Verdict(unfit=f"commit A is not Ready: {failing}")
        # The table's expectations, and the records, are those of the newest Flux.
        is_expected = scenario.expect is not None and self.controllers.are_newest
        found = list(self._check_records(stage, revision)) if self.spare and is_expected else []
        try:
            stage.edit_by_hand(scenario.drift)
        except ApiError as error:
            return Verdict(unfit=str(error))
        before = observe(stage)
        stage.write_files(scenario.after)
        stage.commit()
        # A run with --helm costs more, so a generated release edit gets only those that the controllers can judge.
        thorough = scenario.expect is not None or not scenario.has_releases
        result = stage.predict()
        exhaustive = stage.predict("--exhaustive") if thorough else result
        keyless = stage.predict(key=False) if scenario.changes_secrets else None
        by_hand, base = scenario.first or scenario.drift or scenario.controller_flags, revision.rpartition(":")[2]
        # Git cannot know of edits by hand, so then only an exhaustive review can judge the default one.
        has_releases = "HelmRelease" in repr(scenario)
        version = self.controllers.flux_version("helm-controller" if has_releases else "kustomize-controller")
        review = partial(stage.review, base, f"--flux-version={'.'.join(map(str, version))}")
        has_server = scenario.expect is None and not by_hand
        reviews = [review(*["--scratch-cluster=auto"] * has_server)]
        reviews += [review("--exhaustive")] if by_hand and thorough else []
        flux.merge()
        after = observe(stage)
        # Flux misses what went with a Namespace or a CRD, or was lost in a move, only at its next reconciliation.
        gone, moved = before.keys() - after.keys(), judge.moves(result)
        is_lasting = scenario.expect is not None and not scenario.is_passing
        if is_lasting or any(key[1] in _HOLDERS or key in moved for key in gone):
            flux.settle(everything=True)
            after = observe(stage)
        events = judge.Events(before, after, flux.not_ready())
        found += judge.against_cluster(result, events, self.cluster)
        found += judge.same_changes("diff", result, exhaustive)
        found += judge.without_key(keyless, events) if keyless else ()
        if by_hand or scenario.starts_failing:
            found += judge.same_changes("diff --base", reviews[0], reviews[-1])
        else:
            found += judge.against_base(reviews[0], events)
            found += judge.foresees_refusals(reviews[0], events) if has_server else ()
        found += on_call.disagreements(stage, events) if scenario.name.startswith("stall:") else ()
        found += [line for run in (result, exhaustive, keyless, *reviews) if run for line in judge.no_secret(run)]
        found += judge.as_expected(scenario, result, stage.namespace) if is_expected else ()
        happened = [events.of(key) for key in events.keys_with(result)] + ["not Ready"] * len(events.not_ready)
        return Verdict(found, output=f"{result.actions}\n{result.stderr}{events.not_ready}", happened=happened)

    def _check_records(self, stage, revision):
        twin = copy.copy(stage)
        twin.cluster, twin.env = self.spare, stage.env | {"KUBECONFIG": str(self.spare.kubeconfig)}
        twin.prepare_cluster()
        recording.record(twin, revision)
        return recording.differences(twin, stage)

    def _clear(self, stage):
        """Only what is cluster-scoped would slow later runs down, and deleting a namespace is costly."""
        with suppress(TimeoutError):
            for obj in observe(stage).values():
                if "namespace" not in obj["metadata"] and obj["kind"] != "Namespace":
                    with suppress(ApiError):
                        self.cluster.delete(obj)
        shutil.rmtree(stage.folder)
