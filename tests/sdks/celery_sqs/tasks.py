"""A Celery application. Run as a script, it queues a task for each number in a range."""

import os
import sys
from pathlib import Path

from celery import Celery

app = Celery("tasks", broker=os.environ["BROKER_URL"])
app.conf.broker_transport_options = {"region": "us-east-1", "visibility_timeout": 10}
app.conf.task_acks_late = True


@app.task(name="square")
def square(number):
    with Path(os.environ["RESULTS"]).open("a") as results:
        results.write(f"{number * number}\n")


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:])):
        square.delay(number)
