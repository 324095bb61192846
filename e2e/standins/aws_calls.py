"""Names the AWS call in an HTTP request, and words a refusal of it."""

import re
from dataclasses import dataclass
from xml.sax.saxutils import escape

import botocore.session
from werkzeug import Request, Response

from aws_identities import Caller

CREDENTIAL = re.compile(r"Credential=([^/]+)/[^/]+/[^/]+/([^/]+)/")

# Route 53 has its action in the method and path, where the query services have a parameter.
_route53 = botocore.session.get_session().get_service_model("route53")
ROUTE53_ACTIONS = [
    (http["method"], re.compile(re.sub(r"\{\w+\}", "[^/]+", http["requestUri"]).rstrip("/") + "/?"), name)
    for name in _route53.operation_names
    for http in [_route53.operation_model(name).http]
]

DEFAULT_ENVELOPE = "<ErrorResponse><Error><Type>Sender</Type>{}</Error><RequestId>lab</RequestId></ErrorResponse>"
ERROR_ENVELOPES = {
    "ec2": "<Response><Errors><Error>{}</Error></Errors><RequestID>lab</RequestID></Response>",
    "s3": "<Error>{}<RequestId>lab</RequestId></Error>",
}


@dataclass
class Refusal(Exception):
    status: int
    code: str
    message: str

    def as_response(self, service: str) -> Response:
        error = f"<Code>{self.code}</Code><Message>{escape(self.message)}</Message>"
        return Response(ERROR_ENVELOPES.get(service, DEFAULT_ENVELOPE).format(error), self.status, mimetype="text/xml")


@dataclass(frozen=True)
class Call:
    service: str
    action: str
    access_key_id: str
    account: str
    role: str
    source: str

    @classmethod
    def of(cls, request: Request) -> "Call":
        credential = CREDENTIAL.search(request.headers.get("Authorization", ""))
        access_key_id, service = credential.groups() if credential else ("", "")
        caller = Caller.of(access_key_id)
        source = request.remote_addr or ""
        return cls(service, action_of(service, request), access_key_id, caller.account, caller.role, source)

    def may_change_traffic(self) -> bool:
        reads = self.action.startswith(("Describe", "Get", "List"))
        return self.service in ("elasticloadbalancing", "route53") and not reads

    def access_denied(self, resource: str = "") -> Refusal:
        message = f"User: {self.role or self.access_key_id} is not authorized to perform: {self.service}:{self.action}"
        return Refusal(403, "AccessDenied", f"{message} on resource: {resource}" if resource else message)


def action_of(service: str, request: Request) -> str:
    if service == "route53":
        for method, path, name in ROUTE53_ACTIONS:
            if method == request.method and path.fullmatch(request.path):
                return str(name)
    target = request.headers.get("X-Amz-Target", request.method)
    return request.values.get("Action", target.rpartition(".")[2])


def carries_upload_on(request: Request) -> bool:
    """Whether an S3 request stores more than the first part of an object."""
    if request.method == "PUT":
        return request.args.get("partNumber") != "1"
    return request.method == "POST" and "uploadId" in request.args
