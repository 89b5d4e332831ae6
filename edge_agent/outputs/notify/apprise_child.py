"""The program that runs Apprise. It reads a JSON list of jobs, and prints each one's number and outcome as it ends.

Apprise takes over 30 MiB, blocks, and logs URLs. In a process of its own it costs nothing between alarms, can be
killed when a service hangs, and has no log.
"""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import apprise


def send(service: Any, job: dict[str, Any]) -> dict[str, Any]:
    if service is None:
        return {"problem": "not a URL that Apprise understands"}
    outcome = {"service": str(service.service_name), "recipients": len(service)}
    if not (message := job["message"]):
        return outcome
    if "overflow=" not in job["url"]:  # or a service would refuse a long message at every try
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    result = apprise.Apprise(service).notify(
        message["body"], message["title"], message["level"], body_format=apprise.NotifyFormat.TEXT
    )
    if result:
        return outcome
    # Apprise's own words may quote a secret, so only the status code is passed on.
    status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
    return outcome | {"problem": f"the service answered {status[1]}" if status else "unreachable, or it refused"}


def main() -> None:
    jobs = json.load(sys.stdin)
    asset = apprise.AppriseAsset(app_id="edge-agent", app_desc="edge-agent", image_url_mask="", image_url_logo="")
    services = [apprise.Apprise.instantiate(job["url"], asset) for job in jobs]
    with ThreadPoolExecutor(len(jobs)) as threads:
        numbers = {threads.submit(send, services[number], job): number for number, job in enumerate(jobs)}
        for done in as_completed(numbers):
            outcome = {"problem": "Apprise failed"} if done.exception() else done.result()
            print(json.dumps([numbers[done], outcome]), flush=True)


if __name__ == "__main__":
    main()
