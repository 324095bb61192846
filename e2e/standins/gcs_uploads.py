"""Usage: gcs_uploads.py PORT FAKE_GCS_SERVER_URL

Adds to fake-gcs-server what it lacks of Google's XML API: uploads, whole or in parts. Each is stored
through its JSON API. All other requests are passed on.
"""

import re
import sys
import uuid
from functools import partial

import requests
from werkzeug import Request, Response
from werkzeug.serving import make_server

from settings import GATEWAY

TIMEOUT_SECONDS = 30
LEAST_PART_BYTES = 5 << 20

uploads: dict[str, dict[int, bytes]] = {}
session = requests.Session()
session.trust_env = False


def store(server: str, path: str, content: bytes) -> Response:
    bucket, name = path[1:].split("/", 1)
    query = {"uploadType": "media", "name": name}
    answer = session.post(f"{server}/upload/storage/v1/b/{bucket}/o", content, params=query, timeout=TIMEOUT_SECONDS)
    if not answer.ok:
        return Response(answer.content, answer.status_code)
    tag = answer.json()["etag"]
    body = f"<CompleteMultipartUploadResult><ETag>{tag}</ETag></CompleteMultipartUploadResult>"
    return Response(body, headers={"ETag": tag})


def serve(server: str, request: Request) -> Response:
    body, upload = request.get_data(), request.args.get("uploadId")
    if "uploads" in request.args:
        uploads[upload := uuid.uuid4().hex] = {}
        return Response(f"<InitiateMultipartUploadResult><UploadId>{upload}</UploadId></InitiateMultipartUploadResult>")
    if upload and request.method == "PUT":
        uploads[upload][int(request.args["partNumber"])] = body
        return Response(headers={"ETag": request.args["partNumber"]})
    if upload:
        held = uploads.pop(upload)
        parts = [held[int(number)] for number in re.findall(rb"<PartNumber>(\d+)<", body)]
        if any(len(part) < LEAST_PART_BYTES for part in parts[:-1]):
            return Response("<Error><Code>EntityTooSmall</Code></Error>", 400)
        return store(server, request.path, b"".join(parts)) if request.method == "POST" else Response(status=204)
    if request.method == "PUT":
        return store(server, request.path, body)
    asked = {name: value for name, value in request.headers if name == "Range"}
    answer = session.request(request.method, server + request.full_path, headers=asked, timeout=TIMEOUT_SECONDS)
    kept = {name: value for name, value in answer.headers.items() if name != "Transfer-Encoding"}
    return Response(answer.content, answer.status_code, kept)


if __name__ == "__main__":
    application = Request.application(partial(serve, sys.argv[2]))
    make_server(GATEWAY, int(sys.argv[1]), application, threaded=True).serve_forever()
