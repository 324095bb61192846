"""Serves moto's Route 53 addresses and CNAMEs from the lab's BIND."""

import logging
from dataclasses import dataclass

import dns.name
import dns.query
import dns.rcode
import dns.tsig
import dns.update

from aws_account import hosted_zones
from aws_corrections import WILDCARD
from settings import DNS_ZONE, GATEWAY, LAB_DIR

UPDATE_TIMEOUT_SECONDS = 10
BALANCER_TTL_SECONDS = 1


@dataclass(frozen=True)
class Answer:
    values: frozenset[str] = frozenset()
    ttl: int = BALANCER_TTL_SECONDS


Records = dict[tuple[dns.name.Name, str], Answer]


def name_of(text: str) -> dns.name.Name:
    return dns.name.from_text(text.replace(WILDCARD, "*"))


def wanted_records(balancers: dict[str, list[str]]) -> Records:
    records: Records = {}
    for name, addresses in balancers.items():
        for address in addresses:
            records[name_of(name), "AAAA" if ":" in address else "A"] = Answer(frozenset([address]))

    record_sets = [each for _, zone in hosted_zones() for each in zone.rrsets if each.type in ("A", "AAAA", "CNAME")]
    # Aliases come last, since they may point at the others.
    for record_set in sorted(record_sets, key=lambda each: bool(each.alias_target)):
        kind = str(record_set.type)
        if record_set.alias_target:
            target = name_of(record_set.alias_target["DNSName"].removeprefix("dualstack."))
            answer = records.get((target, kind), Answer())
        else:
            # Route 53 takes every name as absolute, with or without a final dot.
            values = [str(name_of(each)) if kind == "CNAME" else each for each in record_set.records]
            answer = Answer(frozenset(values), int(record_set.ttl or 0))
        key = name_of(record_set.name), kind
        records[key] = Answer(answer.values | records.get(key, Answer()).values, answer.ttl)
    return {key: answer for key, answer in records.items() if answer.values}


class RecordMirror:
    """Others write to the same zone. It removes only values that it added, and joins no record set of theirs."""

    def __init__(self) -> None:
        self._key = dns.tsig.Key("lab", (LAB_DIR / "dns" / "tsig-secret").read_text().strip())
        self._served: Records = {}

    def sync(self, balancers: dict[str, list[str]]) -> None:
        wanted = wanted_records(balancers)
        # Removals come first, since a CNAME cannot share its name.
        for key in self._served.keys() - wanted.keys():
            self._replace(*key, Answer())
            del self._served[key]
        for key, answer in wanted.items():
            if answer != self._served.get(key) and self._replace(*key, answer):
                self._served[key] = answer

    def _replace(self, name: dns.name.Name, kind: str, answer: Answer) -> bool:
        zone = dns.name.from_text(DNS_ZONE)
        update = dns.update.UpdateMessage(zone if name.is_subdomain(zone) else dns.name.root, keyring=self._key)
        if served := self._served.get((name, kind)):
            update.delete(name, kind, *served.values)
        else:
            update.absent(name, kind)
        for value in answer.values:
            update.add(name, answer.ttl, kind, value)
        code = dns.query.tcp(update, GATEWAY, UPDATE_TIMEOUT_SECONDS).rcode()
        if code == dns.rcode.YXRRSET:
            logging.warning("not serving %s %s, which someone else has put into BIND", name, kind)
        elif code != dns.rcode.NOERROR:
            raise RuntimeError(f"BIND answered {dns.rcode.to_text(code)} to an update of {name}")
        return code == dns.rcode.NOERROR
