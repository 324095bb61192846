"""Usage: infrastructure.py LAB_COMMAND API_SERVER

The lab's Cluster API infrastructure provider. Any event has it look at every object again, which
costs no request for those that are already right.
"""

import logging
import sys
import threading
from typing import Protocol

from kube import RETRY_SECONDS, Api, Key, Object, Watch
from lab_clusters import LabClusters
from lab_machines import READY_V1BETA1, READY_V1BETA2, LabMachines
from settings import LOG_FORMAT

FINALIZER = "infrastructure.cluster.x-k8s.io/lab"
HANDS_OFF = {"cluster.x-k8s.io/paused", "clusterctl.cluster.x-k8s.io/delete-for-move"}

Task = tuple[str, Key]


class Kind(Protocol):
    @property
    def watch(self) -> Watch: ...

    def apply(self, resource: Object, cluster: Object) -> None: ...

    def delete(self, resource: Object) -> None: ...


def reconcile(kind: Kind, resource: Object, clusters: Watch) -> None:
    metadata = resource["metadata"]
    cluster_name = metadata.get("labels", {}).get("cluster.x-k8s.io/cluster-name", "")
    cluster = clusters.objects.get((metadata["namespace"], cluster_name))
    if HANDS_OFF & metadata.get("annotations", {}).keys() or (cluster and cluster["spec"].get("paused")):
        return

    finalizers = metadata.get("finalizers", [])
    if "deletionTimestamp" in metadata:
        if FINALIZER in finalizers:
            kind.delete(resource)
            kind.watch.api.set_finalizers(resource, [each for each in finalizers if each != FINALIZER])
    elif FINALIZER not in finalizers:
        kind.watch.api.set_finalizers(resource, [*finalizers, FINALIZER])
    elif cluster:
        kind.apply(resource, cluster)


class Controller:
    """Reconciles objects side by side, but each one in a single thread at a time."""

    def __init__(self, lab: str, server: str) -> None:
        self._changed = threading.Event()
        self._lock = threading.Lock()
        # The objects that have a thread, and whether it must look at them once more.
        self._again: dict[Task, bool] = {}
        self._watches: list[Watch] = []
        self._server = server
        core, infrastructure = "cluster.x-k8s.io/v1beta2", "infrastructure.cluster.x-k8s.io/v1alpha1"
        self._clusters = self._watch(core, "clusters")
        machines = self._watch(core, "machines")
        secrets = Api(server, "v1", "secrets")
        self._kinds: list[Kind] = [
            LabClusters(self._watch(infrastructure, "labclusters"), machines),
            LabMachines(self._watch(infrastructure, "labmachines"), READY_V1BETA2, machines, secrets, lab),
            LabMachines(self._watch(infrastructure, "legacylabmachines"), READY_V1BETA1, machines, secrets, lab),
        ]

    def run(self) -> None:
        for watch in self._watches:
            watch.listed.wait()
        while self._changed.wait():
            self._changed.clear()
            for kind in self._kinds:
                for key in kind.watch.objects:
                    self._enqueue(kind, key)

    def _enqueue(self, kind: Kind, key: Key) -> None:
        task = (kind.watch.api.plural, key)
        with self._lock:
            if task not in self._again:
                threading.Thread(target=self._work, args=(kind, key), daemon=True).start()
            self._again[task] = True

    def _work(self, kind: Kind, key: Key) -> None:
        task = (kind.watch.api.plural, key)
        while self._take(task):
            try:
                if resource := kind.watch.objects.get(key):
                    reconcile(kind, resource, self._clusters)
            except Exception as error:
                logging.warning("will retry %s %s: %r", kind.watch.api.plural, "/".join(key), error)
                threading.Timer(RETRY_SECONDS, self._enqueue, (kind, key)).start()

    def _take(self, task: Task) -> bool:
        with self._lock:
            if self._again.pop(task):
                self._again[task] = False
            return task in self._again

    def _watch(self, group_version: str, plural: str) -> Watch:
        self._watches.append(Watch(Api(self._server, group_version, plural), self._changed.set))
        return self._watches[-1]


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format=LOG_FORMAT)
    Controller(*sys.argv[1:]).run()
