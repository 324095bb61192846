"""Usage: aws.py PORT KUBERNETES_VERSION LAB_COMMAND

The lab's AWS: moto, with a log of calls, keys that are refused, and real traffic behind its
balancers and records. A change holds by the time its call returns, unless it is to a balancer's targets.
"""

import io
import json
import logging
import sys
import threading
import time
from dataclasses import asdict

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from aws_account import create_bucket, create_network, prepare_for_capa
from aws_balancers import BalancerMirror
from aws_calls import Call, Refusal, carries_upload_on
from aws_corrections import correct_moto
from aws_identities import Caller
from aws_instances import InstanceMirror
from aws_private_zones import PrivateZones
from aws_records import RecordMirror
from aws_targets import delay_targets, forget_ended
from settings import GATEWAY, LAB_DIR, LOG_FORMAT

DENIED_KEY = "DENIED"
# To this key, every bucket has Object Lock with a default retention.
LOCKED_KEY = "LOCKED"
MID_UPLOAD_KEY = "MIDUPLOAD"
THROTTLED_KEY = "THROTTLED"
RETRY_SECONDS = 0.2


def admit(request: Request, call: Call) -> None:
    if call.access_key_id == THROTTLED_KEY:
        raise Refusal(400, "Throttling", "Rate exceeded")
    if call.access_key_id == DENIED_KEY or (call.access_key_id == MID_UPLOAD_KEY and carries_upload_on(request)):
        raise call.access_denied()
    has_checksum = any(name.lower().startswith(("content-md5", "x-amz-checksum-")) for name, _ in request.headers)
    if call.access_key_id == LOCKED_KEY and request.method == "PUT" and not has_checksum:
        cause = "Content-MD5 OR x-amz-checksum- HTTP header is required for requests with Object Lock parameters"
        raise Refusal(400, "InvalidRequest", cause)
    caller = Caller.of(call.access_key_id)
    if caller.session_token and caller.session_token != request.headers.get("X-Amz-Security-Token"):
        raise Refusal(403, "InvalidClientTokenId", "The security token included in the request is invalid.")
    if call.action == "AssumeRole":
        role = request.values.get("RoleArn", "")
        if not caller.may_assume(role, request.values.get("ExternalId")):
            raise call.access_denied(role)


class Aws:
    def __init__(self, kubernetes_version: str, lab: str) -> None:
        self._instances = InstanceMirror(lab)
        self._kubernetes_version = kubernetes_version
        self._private_zones = PrivateZones()
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._balancers = BalancerMirror()
        self._records = RecordMirror()
        self._calls = (LAB_DIR / "logs" / "aws-calls.jsonl").open("a", buffering=1)
        # moto's state is plain dictionaries, which the mirrors walk.
        self._lock = threading.Lock()
        self._behind = False

    def serve(self, request: Request) -> Response:
        arrived, body = time.time(), request.get_data()
        with self._lock:
            call = Call.of(request)
            try:
                admit(request, call)
                response = self._private_zones.serve(request, call) or self._ask_moto(request, call, body)
            except Refusal as refusal:
                response = refusal.as_response(call.service)
            print(json.dumps(asdict(call) | {"status": response.status_code, "time": arrived}), file=self._calls)
            return response

    def _ask_moto(self, request: Request, call: Call, body: bytes) -> Response:
        if call.service == "ec2":
            prepare_for_capa(call.account, self._kubernetes_version)
        environ = {**request.environ, "wsgi.input": io.BytesIO(body), "HTTP_X_MOTO_ACCOUNT_ID": call.account}
        response = Response.from_app(self._moto, environ, buffered=True)
        if call.may_change_traffic():
            self._sync()
        if call.action in ("RunInstances", "TerminateInstances"):
            self._instances.sync()
        return response

    def catch_up_forever(self) -> None:
        """Delivers the changes that were made while DNS was stopped, and those whose delay is over."""
        while True:
            time.sleep(RETRY_SECONDS)
            with self._lock:
                if forget_ended() or self._behind:
                    self._sync()

    def _sync(self) -> None:
        try:
            self._records.sync(self._balancers.sync())
        except Exception:
            if not self._behind:
                logging.exception("cannot mirror moto's state; trying until it works")
            self._behind = True
        else:
            self._behind = False


def main(port: str, kubernetes_version: str, lab: str) -> None:
    logging.basicConfig(level=logging.INFO, format=LOG_FORMAT)
    correct_moto()
    delay_targets()
    aws = Aws(kubernetes_version, lab)
    server = make_server(GATEWAY, int(port), Request.application(aws.serve), threaded=True)
    # The file's appearance tells the lab that AWS is ready.
    draft = LAB_DIR / "aws.env.new"
    settings = create_network() | create_bucket()
    draft.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    draft.rename(LAB_DIR / "aws.env")
    threading.Thread(target=aws.catch_up_forever, daemon=True).start()
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
