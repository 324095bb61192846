"""Who is behind an access key, and which roles trust them. moto lets anyone assume any role."""

import json
import re
from dataclasses import dataclass
from typing import Any

from moto.iam.models import get_account_id_from, iam_backends
from moto.sts.models import sts_backends

ROLE_ARN = re.compile(r"arn:aws:iam::(\d{12}):role/.+")


def root_of(account: str) -> str:
    return f"arn:aws:iam::{account}:root"


def as_list(value: Any) -> list[Any]:
    """A policy may leave out the brackets around one item."""
    return value if isinstance(value, list) else [value]


@dataclass(frozen=True)
class Caller:
    account: str
    arn: str
    session_token: str | None = None

    @classmethod
    def of(cls, access_key_id: str) -> "Caller":
        if re.fullmatch(r"\d{12}", access_key_id):
            return cls(access_key_id, root_of(access_key_id))
        account = get_account_id_from(access_key_id)
        if session := sts_backends[account]["aws"].get_assumed_role_from_access_key(access_key_id):
            return cls(account, session.role_arn, session.session_token)
        user = iam_backends[account]["aws"].get_user_from_access_key_id(access_key_id)
        return cls(account, user.arn if user else f"arn:aws:iam::{account}:user/{access_key_id}")

    @property
    def role(self) -> str:
        return self.arn if self.session_token else ""

    def may_assume(self, role_arn: str, external_id: str | None) -> bool:
        named = ROLE_ARN.fullmatch(role_arn)
        roles = iam_backends[named[1]]["aws"].roles.values() if named else ()
        effects = {
            statement["Effect"]
            for role in roles
            if role.arn == role_arn
            for statement in as_list(json.loads(role.assume_role_policy_document)["Statement"])
            if self._is_covered_by(statement, external_id)
        }
        return effects == {"Allow"}

    def _is_covered_by(self, statement: dict[str, Any], external_id: str | None) -> bool:
        principal = statement["Principal"]
        principals = as_list(principal if principal == "*" else principal.get("AWS"))
        external_ids = statement.get("Condition", {}).get("StringEquals", {}).get("sts:ExternalId", external_id)
        return (
            any(name in principals for name in ("*", self.account, root_of(self.account), self.arn))
            and any(action in as_list(statement["Action"]) for action in ("*", "sts:*", "sts:AssumeRole"))
            and external_id in as_list(external_ids)
        )
