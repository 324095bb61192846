"""Usage: aws.py PORT

The lab's AWS: moto, with a log of calls, keys that are denied, and real traffic behind its
balancers and records. A change holds by the time its call returns.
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

from aws_account import create_bucket, create_network
from aws_balancers import BalancerMirror
from aws_calls import Call, carries_upload_on
from aws_records import RecordMirror
from settings import GATEWAY, LAB_DIR, LOG_FORMAT

DENIED_KEY = "DENIED"
MID_UPLOAD_KEY = "MIDUPLOAD"
RETRY_SECONDS = 0.2


class Aws:
    def __init__(self) -> None:
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._balancers = BalancerMirror()
        self._records = RecordMirror()
        self._calls = (LAB_DIR / "logs" / "aws-calls.jsonl").open("a", buffering=1)
        # moto's state is plain dictionaries, which the mirrors walk.
        self._lock = threading.Lock()
        self._behind = False

    def serve(self, request: Request) -> Response:
        body = request.get_data()
        call = Call.of(request)
        with self._lock:
            print(json.dumps(asdict(call)), file=self._calls)
            if call.access_key_id == DENIED_KEY:
                return call.access_denied()
            if call.access_key_id == MID_UPLOAD_KEY and carries_upload_on(request):
                return call.access_denied()
            response = Response.from_app(self._moto, {**request.environ, "wsgi.input": io.BytesIO(body)}, buffered=True)
            if call.may_change_traffic():
                self._sync()
            return response

    def catch_up_forever(self) -> None:
        """Delivers the changes that were made while DNS was stopped."""
        while True:
            time.sleep(RETRY_SECONDS)
            with self._lock:
                if self._behind:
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


def main(port: str) -> None:
    logging.basicConfig(level=logging.INFO, format=LOG_FORMAT)
    aws = Aws()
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
