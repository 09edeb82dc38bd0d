"""A Celery application whose task runs on every worker. Run as a script, it broadcasts one."""

import os
import sys
from pathlib import Path

from celery import Celery
from kombu.common import Broadcast

app = Celery("broadcasts", broker=os.environ["BROKER_URL"])
app.conf.broker_transport_options = {"region": "us-east-1", "supports_fanout": True}
announcements = Broadcast("announcements")
app.conf.task_queues = [announcements]


@app.task(name="announce", bind=True)
def announce(task, text):
    with Path(os.environ["RESULTS"]).open("a") as results:
        results.write(f"{task.request.hostname} {text}\n")


if __name__ == "__main__":
    # Celery does not declare a broadcast's exchange, and kombu would take it for a direct one.
    announce.apply_async(sys.argv[1:], queue="announcements", declare=[announcements.exchange])
