"""Counts the test cases of some Bazel runs, and names those that failed or were skipped.

Usage: test_summary.py FOLDER_OF_BUILD_EVENTS [FAILED_STEP...]

Bazel's build events name a run's own XML reports alone, so stale ones are never counted. A JUnit
report in the folder is counted as it is. The last two lines are "N skipped" and
"N passed, N failed"; the exit status is 1 if anything failed.
"""

import json
import pathlib
import sys
import urllib.parse
from xml.etree import ElementTree


def cases_in(path):
    """Yields (outcome, description) for each case of a JUnit report."""
    try:
        report = ElementTree.parse(path)
    except (OSError, ElementTree.ParseError) as error:
        yield "failed", f"unreadable report: {error}"
        return
    for case in report.iter("testcase"):
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        skipped = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name
        elif skipped is not None:
            # GoogleTest puts the file and line first, and the reason last.
            reason = skipped.get("message", "").strip().rpartition("\n")[2]
            yield "skipped", f"{name}: {reason}"
        elif case.get("status") == "notrun":
            yield "skipped", f"{name}: disabled"
        else:
            yield "passed", name


def cases_of(result):
    """The same for one run of a test target."""
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            yield from cases_in(urllib.parse.unquote(urllib.parse.urlparse(output["uri"]).path))


def outcomes_of(events):
    """Yields (outcome, description) for each case, and for each failure outside any case."""
    explained = False
    for event in events:
        if "testResult" in event:
            label, result = event["id"]["testResult"]["label"], event["testResult"]
            cases = list(cases_of(result))
            if result.get("status") != "PASSED" and all(o != "failed" for o, _ in cases):
                cases.append(("failed", f"ended as {result.get('status')} outside any case"))
            explained |= any(o == "failed" for o, _ in cases)
            yield from ((outcome, f"{label} {name}") for outcome, name in cases)
        elif "completed" in event and not event["completed"].get("success"):
            explained = True
            yield "failed", f"{event['id']['targetCompleted']['label']} did not build"
    ending = next((e["finished"]["exitCode"]["name"] for e in events if "finished" in e), "a crash")
    if ending != "SUCCESS" and not explained:
        yield "failed", f"Bazel ended with {ending}"


def main(events_folder, *failed_steps):
    outcomes = {"passed": [], "failed": list(failed_steps), "skipped": []}
    for path in sorted(pathlib.Path(events_folder).iterdir()):
        if path.suffix == ".xml":
            cases = cases_in(path)
        else:
            cases = outcomes_of([json.loads(line) for line in path.read_bytes().splitlines()])
        for outcome, description in cases:
            outcomes[outcome].append(f"({path.stem}) {description}")
    for outcome in ("skipped", "failed"):
        for description in sorted(outcomes[outcome]):
            print(outcome.upper(), description)
    print(f"{len(outcomes['skipped'])} skipped")
    print(f"{len(outcomes['passed'])} passed, {len(outcomes['failed'])} failed")
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
