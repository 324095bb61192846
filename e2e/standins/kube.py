"""As much of a Kubernetes client as the stand-ins need."""

import json
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import requests

from settings import CREDENTIALS

REQUEST_TIMEOUT_SECONDS = 30
WATCH_SECONDS = 600
RETRY_SECONDS = 0.5

Object = dict[str, Any]
Key = tuple[str, str]


def key_of(resource: Object) -> Key:
    return resource["metadata"]["namespace"], resource["metadata"]["name"]


@dataclass(frozen=True)
class Api:
    """One kind of object on the management cluster."""

    server: str
    group_version: str
    plural: str

    def request(self, method: str, key: Key | None = None, suffix: str = "", **options: Any) -> requests.Response:
        path = f"namespaces/{key[0]}/{self.plural}/{key[1]}" if key else self.plural
        root = "apis" if "/" in self.group_version else "api"
        response = requests.request(
            method,
            f"{self.server}/{root}/{self.group_version}/{path}{suffix}",
            headers={
                "Authorization": "Bearer " + (CREDENTIALS / "admin-token").read_text().strip(),
                "Content-Type": "application/merge-patch+json",
            },
            verify=str(CREDENTIALS / "ca.crt"),
            timeout=options.pop("timeout", REQUEST_TIMEOUT_SECONDS),
            **options,
        )
        response.raise_for_status()
        return response

    def patch(self, resource: Object, **fields: Any) -> None:
        self.request("PATCH", key_of(resource), "/status" if "status" in fields else "", json=fields)

    def set_finalizers(self, resource: Object, finalizers: list[str]) -> None:
        version = resource["metadata"]["resourceVersion"]
        self.patch(resource, metadata={"finalizers": finalizers, "resourceVersion": version})


class Watch:
    """Keeps `objects` current. The dictionary is replaced, never changed, so readers need no lock."""

    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        self.api = api
        self.objects: dict[Key, Object] = {}
        self.listed = threading.Event()
        self._on_change = on_change
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while True:
            try:
                self._list_and_watch()
            except requests.RequestException as error:
                logging.info("waiting for %s: %s", self.api.plural, error)
                time.sleep(RETRY_SECONDS)

    def _list_and_watch(self) -> None:
        listing = self.api.request("GET").json()
        self.objects = {key_of(each): each for each in listing["items"]}
        self.listed.set()
        self._on_change()
        query = {"watch": 1, "resourceVersion": listing["metadata"]["resourceVersion"], "timeoutSeconds": WATCH_SECONDS}
        with self.api.request("GET", params=query, stream=True, timeout=2 * WATCH_SECONDS) as events:
            for event in map(json.loads, events.iter_lines(chunk_size=None)):
                if event["type"] == "ERROR":
                    return
                key = key_of(event["object"])
                objects = {**self.objects, key: event["object"]}
                if event["type"] == "DELETED":
                    del objects[key]
                self.objects = objects
                self._on_change()
