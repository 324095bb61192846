"""Serves moto's Route 53 addresses from the lab's BIND."""

import dns.name
import dns.query
import dns.rcode
import dns.tsig
import dns.update

from aws_account import route53
from settings import DNS_ZONE, GATEWAY, LAB_DIR

UPDATE_TIMEOUT_SECONDS = 10
TTL_SECONDS = 1

Records = dict[tuple[dns.name.Name, str], set[str]]


def wanted_records(balancers: dict[str, list[str]]) -> Records:
    records: Records = {}
    for name, addresses in balancers.items():
        for address in addresses:
            records[dns.name.from_text(name), "AAAA" if ":" in address else "A"] = {address}

    record_sets = [each for zone in route53().zones.values() for each in zone.rrsets if each.type in ("A", "AAAA")]
    # Aliases come last, since they may point at the others.
    for record_set in sorted(record_sets, key=lambda each: bool(each.alias_target)):
        values = record_set.records
        if record_set.alias_target:
            target = dns.name.from_text(record_set.alias_target["DNSName"].removeprefix("dualstack."))
            values = records.get((target, str(record_set.type)), ())
        records.setdefault((dns.name.from_text(record_set.name), str(record_set.type)), set()).update(values)
    return records


class RecordMirror:
    """Sends only changes, so records that others put in the zone stay."""

    def __init__(self) -> None:
        self._key = dns.tsig.Key("lab", (LAB_DIR / "dns" / "tsig-secret").read_text().strip())
        self._served: Records = {}

    def sync(self, balancers: dict[str, list[str]]) -> None:
        wanted = wanted_records(balancers)
        for key in wanted.keys() | self._served.keys():
            values = wanted.get(key, set())
            if values != self._served.get(key, set()):
                self._replace(*key, values)
                self._served[key] = values

    def _replace(self, name: dns.name.Name, record_type: str, values: set[str]) -> None:
        zone = dns.name.from_text(DNS_ZONE)
        update = dns.update.UpdateMessage(zone if name.is_subdomain(zone) else dns.name.root, keyring=self._key)
        update.delete(name, record_type)
        for value in values:
            update.add(name, TTL_SECONDS, record_type, value)
        code = dns.query.tcp(update, GATEWAY, UPDATE_TIMEOUT_SECONDS).rcode()
        if code != dns.rcode.NOERROR:
            raise RuntimeError(f"BIND answered {dns.rcode.to_text(code)} to an update of {name}")
