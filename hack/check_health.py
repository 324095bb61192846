"""Runs the health checks of config/gitops on sample objects: Argo CD's in Lua 5.1, and Flux's in CEL."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from cel_expr_python import cel  # type: ignore[import-untyped]

FOLDER = Path(__file__).parent.parent / "config/gitops"
GENERATION = 2
FLUX_ORDER = {"inProgress": "Progressing", "failed": "Degraded", "current": "Healthy"}

# Argo CD gives a script no string library.
LUA_HOST = """
local check = assert(loadstring(io.read("*a")))
getmetatable("").__index = nil
print(setfenv(check, {obj = %s, ipairs = ipairs, pairs = pairs, table = table})().status)
"""


def read(name: str) -> Any:
    return yaml.safe_load((FOLDER / name).read_text())


def sample(case: str) -> dict[str, Any]:
    conditions = []
    for word in case.split():
        kind, status, reason, *old = re.split("[=:@]", word)
        seen = GENERATION - len(old)
        conditions.append({"type": kind, "status": status, "reason": reason, "message": "", "observedGeneration": seen})
    return {"metadata": {"generation": GENERATION}} | ({"status": {"conditions": conditions}} if conditions else {})


def as_lua(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(as_lua, value)) + "}"
    return json.dumps(value)


def argo_health(script: str, resource: dict[str, Any]) -> str:
    command = ["lua5.1", "-e", LUA_HOST % as_lua(resource)]
    return subprocess.run(command, input=script, text=True, stdout=subprocess.PIPE, check=True).stdout.strip()


def flux_health(expressions: dict[str, str], resource: dict[str, Any]) -> str:
    environment = cel.NewEnv(variables={"metadata": cel.Type.DYN, "status": cel.Type.DYN})
    for name, health in FLUX_ORDER.items():
        if name in expressions:
            result = environment.compile(expressions[name]).eval(data=resource)
            # CEL cannot ask whether there is a status. Flux polls on after such an error.
            if result.type() != cel.Type.BOOL:
                return f"an error: {result.value()}" if "status" in resource else "Progressing"
            if result.value():
                return health
    return "Progressing"


def failures() -> Iterator[str]:
    scripts = read("argocd-cm.yaml")["data"]
    expressions = {entry["kind"]: entry for entry in read("flux-kustomization.yaml")["spec"]["healthCheckExprs"]}
    for kind, healths in read("health-test.yaml").items():
        script = scripts[f"resource.customizations.health.etcd.cluster.x-k8s.io_{kind}"]
        for health, cases in healths.items():
            for case in cases:
                if (found := argo_health(script, sample(case))) != health:
                    yield f"Argo CD finds {found}, not {health}, in the {kind} [{case}]"
                # Flux has no such state.
                wanted = health.replace("Suspended", "Progressing")
                if (found := flux_health(expressions[kind], sample(case))) != wanted:
                    yield f"Flux finds {found}, not {wanted}, in the {kind} [{case}]"


if __name__ == "__main__":
    sys.exit("\n".join(failures()) or None)
