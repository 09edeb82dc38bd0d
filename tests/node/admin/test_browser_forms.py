"""The console's forms do all that they say, or nothing."""

import json
import secrets

import pytest
from playwright.sync_api import expect

from support import sdk
from support.browser import click, fill, lose_next_answer, page_of, refused, submit
from support.protocols import name_of

pytestmark = pytest.mark.browser


@pytest.fixture
def name():
    return f"form-{secrets.token_hex(4)}"


def attribute(sqs, url, name):
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])["Attributes"][name]


def test_an_edit_warns_of_dropped_messages_and_a_bad_tag_saves_nothing(visit, node, sqs):
    sdk.send_all(sqs, url := sdk.new_queue(sqs), ["kept"])
    page = visit(page_of(node, url))
    click(page, "Edit")
    fill(page, "Retention", "60")
    fill(page, "Tags", "owners=ann, bob")
    refused(page, "Save", "older than 60 s will be dropped")
    refused(page, "Save anyway", "Tags, “owners”: This tag's name and value can hold")
    assert attribute(sqs, url, "MessageRetentionPeriod") == "345600"

    fill(page, "Retention", "345600")
    fill(page, "Tags", "owners=ann bob")
    fill(page, "Dead-letter queue", name_of(url))
    refused(page, "Save", "cannot be its own dead-letter queue")
    fill(page, "Dead-letter queue", "nowhere")
    refused(page, "Save", "Dead-letter queue: Dead letter target does not exist.")
    assert "Tags" not in sqs.list_queue_tags(QueueUrl=url)


def test_a_second_enter_does_not_agree_to_a_warning(visit, node, sqs):
    sdk.send_all(sqs, url := sdk.new_queue(sqs), ["kept"])
    page = visit(page_of(node, url))
    click(page, "Edit")
    fill(page, "Retention", "60")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("will be dropped")
    page.keyboard.press("Enter")
    submit(page, "Cancel")
    assert attribute(sqs, url, "MessageRetentionPeriod") == "345600"


def test_a_receive_limit_without_a_dead_letter_queue_is_refused(visit, node, sqs):
    page = visit(page_of(node, sdk.new_queue(sqs)))
    click(page, "Edit")
    fill(page, "After this many receives", "3")
    refused(page, "Save", "name a dead-letter queue too")


def test_a_question_does_not_stay_open_over_another_page(visit, node, sqs):
    first, second = sdk.new_queue(sqs), sdk.new_queue(sqs)
    sdk.send_all(sqs, second, ["kept"])
    page = visit(page_of(node, first))
    expect(page.locator("h1")).to_have_text(name_of(first))
    page.goto(page_of(node, second))
    page.get_by_label("Choose message").check()
    click(page, "Delete 1 ticked")
    expect(page.get_by_role("dialog")).to_contain_text("Delete 1 message?")
    page.go_back()
    expect(page.locator("h1")).to_have_text(name_of(first))
    assert page.locator("dialog").count() == 0


def test_a_value_whose_answer_was_lost_can_be_put_back(visit, node, sqs):
    page = visit(page_of(node, url := sdk.new_queue(sqs)))
    click(page, "Edit")
    fill(page, "Visibility timeout", "77")
    lose_next_answer(page, "SaveQueue")
    refused(page, "Save", "It is not known whether this was done")
    assert attribute(sqs, url, "VisibilityTimeout") == "77"
    fill(page, "Visibility timeout", "30")
    submit(page, "Save")
    assert attribute(sqs, url, "VisibilityTimeout") == "30"


def test_a_queue_is_created_with_its_dead_letter_queue_and_only_once(visit, node, sqs, name):
    page = visit(f"{node.url}/console")
    click(page, "Create queue")
    fill(page, "Name", f"{name}.fifo")
    page.get_by_label("Create that queue too").check()
    submit(page, "Create")
    target = json.loads(attribute(sqs, f"{name}.fifo", "RedrivePolicy"))["deadLetterTargetArn"]
    assert target == attribute(sqs, f"{name}-dead.fifo", "QueueArn")

    page.goto(f"{node.url}/console#/")
    click(page, "Create queue")
    fill(page, "Name", f"{name}.fifo")
    refused(page, "Create", f"There is already a queue named {name}.fifo.")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_deleting_a_dead_letter_queue_warns_and_its_source_says_so(visit, node, dead_letters):
    source, dead = dead_letters([])
    page = visit(page_of(node, dead))
    click(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text(f"of 1 queue ({name_of(source)})")
    fill(page, "Type the queue's name", name_of(dead))
    submit(page, "Delete queue")
    page.goto(page_of(node, source))
    expect(page.get_by_text(f"{name_of(dead)}, does not exist")).to_be_visible()


def test_a_retried_send_is_stored_once(visit, node, sqs):
    page = visit(page_of(node, url := sdk.new_queue(sqs)))
    click(page, "Send message")
    fill(page, "Body", "once")
    lose_next_answer(page, "SendMessage")
    refused(page, "Send", "It is not known whether this was done")
    submit(page, "Send")
    assert sdk.drain(sqs, url) == ["once"]


def test_a_fifo_duplicate_is_not_called_sent(visit, node, sqs):
    url = sdk.new_queue(sqs, fifo=True)
    ids = {"MessageGroupId": "g", "MessageDeduplicationId": "used"}
    sqs.send_message(QueueUrl=url, MessageBody="first", **ids)
    page = visit(page_of(node, url))
    click(page, "Send message")
    for label, text in {"Body": "second", "Group id": "a b", "Deduplication id": "used"}.items():
        fill(page, label, text)
    refused(page, "Send", "Group id, “a b”:")
    fill(page, "Group id", "g")
    refused(page, "Send", "Nothing was sent")
    fill(page, "Deduplication id", "new")
    submit(page, "Send")
    assert sdk.drain(sqs, url) == ["first", "second"]


def test_a_purge_that_is_under_way_offers_no_cancel(visit, node, sqs):
    sdk.send_all(sqs, url := sdk.new_queue(sqs), ["doomed"])
    page, held = visit(page_of(node, url)), []

    def hold(route):
        is_purge = route.request.headers["x-amz-target"].endswith("PurgeQueue")
        held.append(route) if is_purge else route.fallback()

    page.route("**/console/api", hold)
    click(page, "Purge")
    fill(page, "Type the queue's name", name_of(url))
    with page.expect_request(lambda sent: "Purge" in sent.headers.get("x-amz-target", "")):
        click(page, "Purge queue")
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_contain_text("This cannot be cancelled now.")
    expect(page.get_by_role("button", name="Cancel")).to_be_disabled()
    held[0].continue_()
    expect(page.locator("#notice")).to_contain_text("Purged")


def test_a_topic_and_its_subscription_from_creation_to_deletion(visit, node, sqs, name):
    sns, url = sdk.client(node.url, service="sns"), sdk.new_queue(sqs)
    page = visit(f"{node.url}/console#/topics")
    click(page, "Create topic")
    fill(page, "Name", name)
    submit(page, "Create")
    topic = f"arn:aws:sns:us-east-1:000000000000:{name}"

    click(page, "Edit")
    fill(page, "Display name", "Orders")
    fill(page, "Tags", "a=b,c")
    refused(page, "Save", "Tags, “a”:")
    assert sns.get_topic_attributes(TopicArn=topic)["Attributes"]["DisplayName"] == ""
    fill(page, "Tags", "a=b")
    submit(page, "Save")
    assert sns.get_topic_attributes(TopicArn=topic)["Attributes"]["DisplayName"] == "Orders"
    assert sns.list_tags_for_resource(ResourceArn=topic)["Tags"] == [{"Key": "a", "Value": "b"}]

    click(page, "Subscribe a queue")
    fill(page, "Queue", "nowhere")
    refused(page, "Subscribe", "Queue: there is no queue named nowhere")
    fill(page, "Queue", name_of(url))
    submit(page, "Subscribe")
    click(page, f"Edit the subscription of {name_of(url)}")
    page.get_by_label("without an envelope").check()
    page.get_by_label("Match the filter against").select_option("the body")
    fill(page, "Filter", "{")
    refused(page, "Save", "Filter:")
    fill(page, "Filter", '{"order": {"paid": [true]}}')
    submit(page, "Save")
    bodies = [json.dumps({"order": {"paid": paid}}) for paid in (True, False)]
    for body in bodies:
        sns.publish(TopicArn=topic, Message=body)
    assert sdk.drain(sqs, url) == bodies[:1]

    sqs.delete_queue(QueueUrl=url)
    expect(page.locator("tbody")).to_contain_text("does not exist")
    click(page, f"Remove the subscription of {name_of(url)}")
    submit(page, "Remove")
    assert sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"] == []

    page.get_by_role("link", name="Topics").click()
    click(page, "Create topic")
    fill(page, "Name", name)
    refused(page, "Create", "There is already a topic")
    click(page, "Cancel")
    page.get_by_role("link", name=name).click()
    click(page, "Delete")
    fill(page, "Type the topic's name", name)
    submit(page, "Delete topic")
    assert {"TopicArn": topic} not in sns.list_topics()["Topics"]
