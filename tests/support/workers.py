"""Other people's workers, which write a line to a file for each job."""

from pathlib import Path
from urllib.parse import quote

CELERY_APPLICATION = Path(__file__).parents[1] / "sdks/celery_sqs"


def celery_settings(environment, url, results):
    key_id, secret = environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
    return {
        "BROKER_URL": url.replace("http://", f"sqs://{key_id}:{quote(secret, safe='')}@"),
        "AWS_ENDPOINT_URL": url,
        "RESULTS": str(results),
        "PYTHONPATH": str(CELERY_APPLICATION),
    }


def written(results, *workers):
    assert all(worker.poll() is None for worker in workers), "A worker ended."
    return results.read_text().splitlines() if results.exists() else []
