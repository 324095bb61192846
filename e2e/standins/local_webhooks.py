"""Usage: local_webhooks.py URL CA_FILE <components.yaml

Points every webhook of a provider's components, CRD conversion included, at a local process.
"""

import base64
import json
import sys
from pathlib import Path
from typing import Any

import yaml


def client_configs(resource: dict[str, Any]) -> list[dict[str, Any]]:
    conversion = resource.get("spec", {}).get("conversion", {}).get("webhook")
    webhooks = [conversion] if conversion else resource.get("webhooks", [])
    return [webhook["clientConfig"] for webhook in webhooks]


def main(url: str, ca_file: str) -> None:
    ca_bundle = base64.b64encode(Path(ca_file).read_bytes()).decode()
    for document in sys.stdin.read().split("\n---\n"):
        resource = yaml.load(document, yaml.CSafeLoader)
        configs = client_configs(resource)
        for config in configs:
            config.update(url=url + config.pop("service")["path"], caBundle=ca_bundle)
        # JSON is YAML, and much quicker to write. The rest stays text, since clusterctl's variables may stand for keys.
        print("---", json.dumps(resource) if configs else document, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
