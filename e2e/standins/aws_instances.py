"""Boots a lab machine for each of moto's etcd instances whose address is on the lab's link."""

import base64
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends

from aws_account import REGION

# Far above the addresses that the lab gives out itself.
BOOTING = ip_network("10.77.64.0/18")
# A real guest takes 20 s or more to ask for its secret. The AWS provider can delete it meanwhile.
BOOT_SECONDS = 5


class InstanceMirror:
    def __init__(self, lab: str) -> None:
        self._lab = lab
        self._names: dict[str, str] = {}
        self._worker = ThreadPoolExecutor(1)

    def sync(self) -> None:
        for instance in ec2_backends[DEFAULT_ACCOUNT_ID][REGION].all_instances():
            name = next((tag["value"] for tag in instance.get_tags() if tag["key"] == "Name"), "")
            address = instance.private_ip or "0.0.0.0"
            if instance.state == "terminated":
                if machine := self._names.pop(instance.id, None):
                    self._worker.submit(self._call, b"", "destroy_machine", machine)
            elif instance.id not in self._names and "-etcd-" in name and ip_address(address) in BOOTING:
                machine = self._names[instance.id] = f"default/{name}"
                data = base64.b64decode(str(instance.user_data))
                create = ("create_machine", machine, f"awsmachines/{name}", "IPv4", "0", "off", address)
                self._worker.submit(self._call, data, *create)
                boot = (self._call, b"", "change_machine", machine, "power_on")
                threading.Timer(BOOT_SECONDS, self._worker.submit, boot).start()

    def _call(self, stdin: bytes, *arguments: str) -> None:
        subprocess.run([self._lab, "internal", *arguments], input=stdin, check=False)
