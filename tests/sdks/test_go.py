import json
from pathlib import Path

import pytest

from support.sdk import counts
from support.system import require_tools, unavailable

pytestmark = pytest.mark.third_party


PROGRAM = Path(__file__).parent / "go" / "main.go"
DEBIAN_GOPATH = Path("/usr/share/gocode")


def test_the_go_sdk_keeps_order_through_a_release_and_types_its_errors(
    run, environment, endpoint, sqs
):
    require_tools("go")
    if not (DEBIAN_GOPATH / "src/github.com/aws/aws-sdk-go-v2").exists():
        unavailable("needs Debian's golang-github-aws-aws-sdk-go-v2-dev")
    environment |= {"GO111MODULE": "off", "GOPATH": str(DEBIAN_GOPATH), "CGO_ENABLED": "0"}

    report = json.loads(run("go", "run", PROGRAM, endpoint, "go.fifo"))

    assert report["typed"] == {
        "QueueDoesNotExist": True,
        "QueueNameExists": True,
        "ReceiptHandleIsInvalid": True,
    }
    assert report["accepted"] == 4, "the duplicate is accepted, though never delivered"
    assert report["seen"] == [
        ["één", "0", "00ff", "1"],
        ["fails once", "1", "01ff", "1"],
        ["fails once", "1", "01ff", "2"],
        ['<a b="c">&+ 😀\r\n', "3", "03ff", "1"],
    ]
    assert counts(sqs, sqs.get_queue_url(QueueName="go.fifo")["QueueUrl"]) == (0, 0, 0)
