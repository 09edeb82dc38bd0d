"""A tomodachi service that publishes a receipt for each paid order, and writes receipts down."""

import os
from pathlib import Path

import tomodachi

ENDPOINT = os.environ["ENDPOINT"]
RESULTS = Path(os.environ["RESULTS"])


class Billing(tomodachi.Service):
    name = "billing"
    options = tomodachi.Options(
        aws_endpoint_urls=tomodachi.Options.AWSEndpointURLs(sns=ENDPOINT, sqs=ENDPOINT),
    )

    @tomodachi.aws_sns_sqs(
        "orders", queue_name="paid-orders", filter_policy={"state": ["paid"]}, visibility_timeout=5
    )
    async def bill(self, order):
        await tomodachi.aws_sns_sqs_publish(self, f"receipt-{order}", topic="receipts")

    @tomodachi.aws_sns_sqs("receipts", queue_name="receipts", visibility_timeout=5)
    async def write_down(self, receipt):
        with RESULTS.open("a") as results:
            results.write(f"{receipt}\n")

    async def _started_service(self):
        RESULTS.touch()
