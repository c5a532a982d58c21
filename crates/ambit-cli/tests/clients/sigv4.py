"""Prints the signature that botocore gives a request. Usage: sigv4.py URL TIME SESSION_TOKEN BODY"""

import sys

from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]
from botocore.credentials import Credentials  # type: ignore[import-untyped]

url, time, token, body = sys.argv[1:]
request = AWSRequest(
    "POST", url, {"x-amz-date": time, "x-amz-security-token": token}, body.encode()
)
request.context["timestamp"] = time
signer = SigV4Auth(
    Credentials("AKIDEXAMPLE", "example/secret+key"), "bedrock", "eu-west-1"
)
print(
    signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )
)
