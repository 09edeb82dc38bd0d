"""Clusters with access keys, and requests signed by botocore rather than by our own code."""

import base64
import http.client
import json
from dataclasses import dataclass
from urllib.parse import quote, urlencode, urlsplit

from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials as BotoCredentials
from botocore.exceptions import ClientError

from quorumq.chaos.harness.processes import HOST, Cluster
from quorumq.client import BlockingClient, Credentials
from support.protocols import Response


def key(key_id):
    return key_id, f"secret/of+{key_id}-0123456789"


ADMIN = key("admin")
ADMIN_ENVIRONMENT = {"QUORUMQ_ACCESS_KEY_ID": ADMIN[0], "QUORUMQ_SECRET_ACCESS_KEY": ADMIN[1]}


def write_config(folder, rights):
    """`rights` gives, for each key's id, its patterns by right."""
    lines = []
    for key_id, patterns in rights.items():
        lines += [f"[keys.{key_id}]", f'secret = "{key(key_id)[1]}"']
        lines += [f"{right} = {json.dumps(names)}" for right, names in patterns.items()]
    path = folder / "quorumq.toml"
    path.write_text("\n".join(lines))
    return str(path)


def keyed_cluster(folder, rights, size=3, flags=()):
    flags = ["--config", write_config(folder, rights), *flags]
    return Cluster(folder, size, flags, ADMIN_ENVIRONMENT)


def key_action(node, action, by=ADMIN, **parameters):
    with BlockingClient(node.url, credentials=Credentials(*by), attempt_s=30) as client:
        return client.call(f"QuorumQ.{action}", **parameters)


def create_key(node, key_id, by=ADMIN, **rights):
    key_action(node, "CreateKey", by, KeyId=key_id, Secret=key(key_id)[1], Rights=rights)
    return key(key_id)


def basic(credentials):
    return {"Authorization": "Basic " + base64.b64encode(":".join(credentials).encode()).decode()}


def outcome(call, **parameters):
    """The error's code, or "ok"."""
    try:
        call(**parameters)
    except ClientError as error:
        return error.response["Error"]["Code"]
    return "ok"


@dataclass
class Request:
    """It always goes to `port` on loopback, whatever its target and headers say."""

    port: int
    method: str
    target: str
    headers: dict
    body: bytes = b""

    def signed(self, by=ADMIN, region="us-east-1", service="sqs", at=None, expires=None):
        """With `expires`, it is presigned."""
        url = f"http://{HOST}:{self.port}{self.target}"
        request = AWSRequest(self.method, url, dict(self.headers), self.body)
        arguments = BotoCredentials(*by), service, region
        signer = SigV4Auth(*arguments) if expires is None else _Presigner(*arguments, expires)
        if at:
            request.context = _Pinned(timestamp=at.strftime("%Y%m%dT%H%M%SZ"))
        signer.add_auth(request)
        parts = urlsplit(request.url)
        target = parts.path + (parts.query and f"?{parts.query}")
        return Request(self.port, self.method, target, dict(request.headers), self.body)

    def head(self):
        headers = {"Host": f"{HOST}:{self.port}", "Content-Length": len(self.body)} | self.headers
        lines = [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([f"{self.method} {self.target} HTTP/1.1", *lines, "", ""]).encode()

    def begin(self):
        """Send it, and return the function that waits for the reply."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=120)
        headers = {"Host": f"{HOST}:{self.port}", "Content-Length": len(self.body)} | self.headers
        connection.putrequest(self.method, self.target, skip_host=True)
        for name, value in headers.items():
            connection.putheader(name, value)
        connection.endheaders(self.body)

        def finish():
            try:
                response = connection.getresponse()
                return Response(response.status, response.headers, response.read())
            finally:
                connection.close()

        return finish

    def send(self):
        return self.begin()()


class _Pinned(dict):
    """A signing context whose time the signer cannot replace by the present."""

    def __setitem__(self, name, value):
        self.setdefault(name, value)


class _Presigner(SigV4QueryAuth):
    """Signs the body where it is, as the SDKs for Go and JavaScript do."""

    def _modify_request_before_signing(self, request):
        body, request.data = request.data, b""
        super()._modify_request_before_signing(request)
        request.data = body


def as_json(port, action, path="/", **parameters):
    headers = {"X-Amz-Target": f"AmazonSQS.{action}", "Content-Type": "application/x-amz-json-1.0"}
    return Request(port, "POST", path, headers, json.dumps(parameters).encode())


def as_form(port, action, path="/", **parameters):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    return Request(port, "POST", path, headers, urlencode({"Action": action} | parameters).encode())


def as_get(port, action, path="/", **parameters):
    query = urlencode({"Action": action} | parameters, quote_via=quote)
    return Request(port, "GET", f"{path}?{query}", {})


FORMS = as_json, as_form, as_get
