"""Usage: call-aws ACCOUNT SERVICE OPERATION [PARAMETERS]

Calls the lab's AWS as the root user of ACCOUNT. The parameters and the answer are JSON, with bytes
in base64. For example: call-aws 123456789012 ec2 DescribeInstances
"""

import base64
import json
import os
import sys

import botocore.session
from botocore import xform_name
from botocore.exceptions import ClientError


def as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def main(account: str, service: str, operation: str, parameters: str = "{}") -> None:
    client = botocore.session.get_session().create_client(
        service,
        # Named here, so that outside `lab run` this fails and does not turn to the real AWS.
        endpoint_url=os.environ["AWS_ENDPOINT_URL"],
        aws_access_key_id=account,
        aws_secret_access_key="lab",
    )
    try:
        answer = getattr(client, xform_name(operation))(**json.loads(parameters))
    except ClientError as error:
        sys.exit(str(error))
    del answer["ResponseMetadata"]
    print(json.dumps(answer, default=as_text))


if __name__ == "__main__":
    main(*sys.argv[1:])
