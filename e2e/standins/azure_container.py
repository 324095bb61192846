"""Usage: azure_container.py AZURITE_URL NAME

Makes a container in Azurite's documented development account.
"""

import base64
import hmac
import sys
from email.utils import formatdate

import requests

ACCOUNT = "devstoreaccount1"
KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="


def main(url: str, name: str) -> None:
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    signed = [f"{key}:{value}" for key, value in headers.items()]
    # Eleven standard headers are signed too, and are all empty.
    text = "\n".join(["PUT", *[""] * 11, *signed, f"/{ACCOUNT}/{ACCOUNT}/{name}", "restype:container"])
    signature = base64.b64encode(hmac.digest(base64.b64decode(KEY), text.encode(), "sha256")).decode()
    headers["Authorization"] = f"SharedKey {ACCOUNT}:{signature}"
    with requests.Session() as session:
        session.trust_env = False
        session.put(f"{url}/{ACCOUNT}/{name}?restype=container", headers=headers, timeout=5).raise_for_status()


if __name__ == "__main__":
    main(*sys.argv[1:])
