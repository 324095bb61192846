"""A TCP load balancer like an NLB or kube-proxy: one HAProxy for each port, changed while it runs."""

import itertools
import socket
import subprocess
from dataclasses import dataclass
from ipaddress import ip_address

from settings import LAB_DIR

COMMAND_TIMEOUT_SECONDS = 30

# A checked target is a server in both backends. "all" has no checks, and is how the balancer fails open.
CONFIG = """
global
    nbthread 1
    maxconn 2000
    stats socket fd@{control} level admin
defaults
    mode tcp
    balance roundrobin
    {retries}
    timeout connect 2s
    timeout check 2s
    timeout client 1h
    timeout server 1h
frontend clients
    {binds}
    use_backend all if {{ nbsrv(healthy) eq 0 }}
    default_backend healthy
backend all
backend healthy
    {check}
"""
HTTP_CHECK = """option httpchk
    http-check send meth GET uri-lf %[var(proc.check_path)]"""


@dataclass(frozen=True)
class Target:
    address: str
    port: int
    check_port: int

    def __str__(self) -> str:
        return (
            f"[{self.address}]:{self.port}" if ip_address(self.address).version == 6 else f"{self.address}:{self.port}"
        )


@dataclass(frozen=True)
class Pool:
    """What is behind one port.

    With no check protocol it is like kube-proxy, which tries one target for each connection, and
    leaves the connections of a target that is removed.
    """

    targets: frozenset[Target] = frozenset()
    check_protocol: str | None = "TCP"
    check_path: str = "/"


class Listener:
    """One HAProxy. It is never reloaded, so a change touches only the targets that it names."""

    def __init__(self, addresses: list[str], port: int, check_protocol: str | None) -> None:
        self.check_protocol = check_protocol
        self._servers: dict[tuple[str, int], str] = {}
        self._names = (f"target{number}" for number in itertools.count())
        config = LAB_DIR / "run" / f"haproxy-{addresses[0]}-{port}.cfg"
        # Listening before HAProxy starts lets the first command wait in the backlog.
        with socket.create_server(("127.0.0.1", 0)) as control:
            self._control = control.getsockname()
            config.write_text(
                CONFIG.format(
                    control=control.fileno(),
                    binds="\n    ".join(f"bind {address}:{port}" for address in addresses),
                    retries="option redispatch 1" if check_protocol else "retries 0",
                    check="" if check_protocol in ("TCP", None) else HTTP_CHECK,
                )
            )
            self._process = subprocess.Popen(["haproxy", "-db", "-f", config], pass_fds=[control.fileno()])

    def update(self, pool: Pool) -> None:
        self._send(f"experimental-mode on; set var proc.check_path str({pool.check_path})")
        wanted = {(target.address, target.port): target for target in pool.targets}
        for key, target in wanted.items():
            if key not in self._servers:
                self._servers[key] = self._add(target)
            elif self.check_protocol:
                self._send(f"set server healthy/{self._servers[key]} check-port {target.check_port}")
        for key in self._servers.keys() - wanted.keys():
            self._remove(self._servers.pop(key))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _add(self, target: Target) -> str:
        name = next(self._names)
        check = f"check port {target.check_port} inter 500ms fall 2 rise 1 on-marked-down shutdown-sessions"
        if self.check_protocol == "HTTPS":
            check += " check-ssl verify none"
        for backend, options in ({"all": "", "healthy": check} if self.check_protocol else {"all": ""}).items():
            answer = self._send(f"add server {backend}/{name} {target} {options}")
            if "New server registered" not in answer:
                raise RuntimeError(f"HAProxy refused the target {target}: {answer}")
        self._send(f"enable server all/{name}")
        if self.check_protocol:
            self._send(f"enable server healthy/{name}; enable health healthy/{name}")
        return name

    def _remove(self, name: str) -> None:
        # A server whose sessions are still closing is not deleted. It stays disabled, and names are not reused.
        if not self.check_protocol:
            self._send(f"disable server all/{name}; del server all/{name}")
            return
        for action in ("disable server", "shutdown sessions server", "del server"):
            self._send(f"{action} healthy/{name}; {action} all/{name}")

    def _send(self, command: str) -> str:
        with socket.create_connection(self._control, COMMAND_TIMEOUT_SECONDS) as connection:
            connection.sendall(f"{command}\n".encode())
            return connection.makefile().read()


class Balancer:
    """Addresses of its own, and a listener for each port."""

    def __init__(self, addresses: list[str]) -> None:
        self.addresses = addresses
        self._listeners: dict[int, Listener] = {}
        self._pools: dict[int, Pool] = {}
        for address in addresses:
            # On the loopback device, so that the kernel never picks one as a source towards a machine.
            subprocess.run(["ip", "address", "replace", address, "dev", "lo"], check=True)

    def update(self, pools: dict[int, Pool]) -> None:
        for port, listener in list(self._listeners.items()):
            # HAProxy cannot change a check's protocol while it runs.
            if port not in pools or pools[port].check_protocol != listener.check_protocol:
                self._listeners.pop(port).close()
        for port, pool in pools.items():
            if port not in self._listeners:
                self._listeners[port] = Listener(self.addresses, port, pool.check_protocol)
            elif self._pools.get(port) == pool:
                continue
            self._listeners[port].update(pool)
        self._pools = pools

    def close(self) -> None:
        """The addresses stay, so that clients hear of their closed connections."""
        self.update({})
