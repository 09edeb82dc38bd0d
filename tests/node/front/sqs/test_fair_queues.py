"""MessageGroupId on a standard queue."""

from support.protocols import INVALID, bodies, refused, send
from support.sdk import receive


def flood(sqs, url, tenant, tens):
    batch = [{"Id": str(n), "MessageBody": tenant, "MessageGroupId": tenant} for n in range(10)]
    for _ in range(tens):
        sqs.send_message_batch(QueueUrl=url, Entries=batch)


def test_a_group_is_returned_but_neither_numbers_nor_blocks(sqs, url):
    assert "SequenceNumber" not in send(sqs, url, "one", "tenant")
    send(sqs, url, "two", "tenant")
    [first], [second] = receive(sqs, url, 1), receive(sqs, url, 1)
    assert bodies([first, second]) == ["one", "two"]
    assert first["Attributes"]["MessageGroupId"] == "tenant"
    assert first["Attributes"].keys().isdisjoint({"SequenceNumber", "MessageDeduplicationId"})


def test_the_group_is_checked_and_a_deduplication_id_is_refused(sqs, url):
    for bad in "", "a b", "g" * 129:
        with refused(INVALID, "MessageGroupId"):
            send(sqs, url, MessageGroupId=bad)
    with refused(INVALID, "MessageDeduplicationId"):
        send(sqs, url, MessageDeduplicationId="d")


def test_one_tenants_flood_does_not_delay_the_others(sqs, url):
    flood(sqs, url, "noisy", 5)
    send(sqs, url, "quiet", "quiet")
    send(sqs, url, "nobody's")
    assert sorted(bodies(receive(sqs, url, 3))) == ["nobody's", "noisy", "quiet"]


def test_a_tenant_with_many_in_flight_goes_last_but_is_not_withheld(sqs, url):
    flood(sqs, url, "noisy", 4)
    for _ in range(3):
        receive(sqs, url)
    flood(sqs, url, "quiet", 1)
    assert bodies(receive(sqs, url)) == ["quiet"] * 10
    assert bodies(receive(sqs, url)) == ["noisy"] * 10
