"""Turns LabMachines and LegacyLabMachines into machines."""

import base64
import json
import subprocess
from dataclasses import dataclass

from kube import Api, Object, Watch, key_of

EPOCH = "1970-01-01T00:00:01Z"
READY_V1BETA2: Object = {"initialization": {"provisioned": True}}
READY_V1BETA1: Object = {"ready": True}


def owner_name(resource: Object, kind: str) -> str:
    owners = resource["metadata"].get("ownerReferences", [])
    return next((str(owner["name"]) for owner in owners if owner["kind"] == kind), "")


@dataclass(frozen=True)
class LabMachines:
    watch: Watch
    ready_status: Object
    machines: Watch
    secrets: Api
    lab: str

    def apply(self, resource: Object, cluster: Object) -> None:
        if resource.get("status", {}).get("addresses"):
            return
        namespace, name = key_of(resource)
        machine = self.machines.objects.get((namespace, owner_name(resource, "Machine")))
        secret_name = machine and machine["spec"]["bootstrap"].get("dataSecretName")
        provisioned = cluster.get("status", {}).get("initialization", {}).get("infrastructureProvisioned")
        if not (machine and secret_name and provisioned):
            return

        spec = resource["spec"]
        if cause := spec.get("stuckBecause"):
            stuck = {"type": "Ready", "status": "False", "reason": "Stuck", "message": cause}
            conditions = [stuck | {"lastTransitionTime": EPOCH}]
            if resource.get("status", {}).get("conditions") != conditions:
                self.watch.api.patch(resource, status={"conditions": conditions})
            return

        machine_id = "/".join(key_of(machine))
        secret = self.secrets.request("GET", (namespace, secret_name)).json()
        addresses = self._call(
            "create_machine",
            machine_id,
            f"{self.watch.api.plural}/{name}",
            spec.get("ipFamily", "IPv4"),
            str(spec.get("dataDisk", {}).get("sizeMiB", 0)),
            "off" if spec.get("neverBoots") else spec.get("emulated", "on"),
            stdin=base64.b64decode(secret["data"]["value"]),
            version=machine["spec"].get("version", ""),
        )
        real = json.loads(addresses)
        # Nothing has this address, and the gateway has no route to it.
        decoy = {"type": "InternalIP", "address": real[0]["address"].replace("10.77.", "10.99.")}
        reported = {"Decoy": [decoy, *real], "Wrong": [decoy]}.get(spec.get("reports"), real)
        status: Object = {"addresses": reported, "conditions": None}
        if not spec.get("neverProvisioned"):
            self.watch.api.patch(resource, spec={"providerID": f"lab://{machine_id}"})
            status |= self.ready_status
        self.watch.api.patch(resource, status=status)

    def delete(self, resource: Object) -> None:
        namespace, name = key_of(resource)
        self._call("destroy_machine", f"{namespace}/{owner_name(resource, 'Machine') or name}")

    def _call(self, *arguments: str, stdin: bytes = b"", version: str = "") -> bytes:
        command = ["env", f"MACHINE_VERSION={version}", self.lab, "internal", *arguments]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout
