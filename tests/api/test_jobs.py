"""Jobs, with the test standing in for the node."""

from harness import condition, obj, wait_until
from harness.workloads import UNSCHEDULED, names, pods_of, report, template


def job(**spec):
    return obj(
        "batch/v1", "Job", "work", spec={"template": template("work", restartPolicy="Never", **UNSCHEDULED), **spec}
    )


def finish(api, name, code=0):
    status = {
        "name": "main",
        "image": "busybox:local",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": {"terminated": {"exitCode": code}},
    }
    report(api, name, "Failed" if code else "Succeeded", ready=False, containerStatuses=[status])


def ending(api, kind):
    return wait_until(lambda: condition(api.get("jobs/work"), kind))


def test_each_success_is_counted_once_even_if_its_pod_is_deleted(api):
    api.create(job(completions=3, parallelism=2))
    for name in names(pods_of(api, 2)):
        finish(api, name)
        api.delete(f"pods/{name}")
    finish(api, *names(pods_of(api, 1)))
    assert ending(api, "Complete")["reason"] == "CompletionsReached"
    assert api.get("jobs/work")["status"]["succeeded"] == 3
    assert ["finalizers" in each["metadata"] for each in api.list("pods")] == [False]


def test_a_failure_policy_fails_the_job_and_its_time_to_live_removes_it(api):
    rule = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}
    api.create(job(podFailurePolicy={"rules": [rule]}))
    [name] = names(pods_of(api, 1))
    finish(api, name, 42)
    message = f"Container main for pod {api.namespace}/{name} failed with exit code 42 matching FailJob rule at index 0"
    assert ending(api, "Failed")["message"] == message
    api.patch("jobs/work", {"spec": {"ttlSecondsAfterFinished": 0}})
    wait_until(lambda: not api.exists("jobs/work") and not api.list("pods"))


def test_indexes_fail_one_by_one(api):
    api.create(job(completionMode="Indexed", completions=4, parallelism=4, backoffLimitPerIndex=0))
    pods = pods_of(api, 4)
    assert [each["spec"]["hostname"] for each in pods] == [f"work-{i}" for i in range(4)]
    for index, name in enumerate(names(pods)):
        finish(api, name, int(index == 3))
    assert ending(api, "Failed")["reason"] == "FailedIndexes"
    status = api.get("jobs/work")["status"]
    assert (status["completedIndexes"], status["failedIndexes"], status["failed"]) == ("0-2", "3", 1)


def test_a_success_policy_ends_the_job_early(api):
    api.create(
        job(
            completionMode="Indexed", completions=3, parallelism=3, successPolicy={"rules": [{"succeededIndexes": "0"}]}
        )
    )
    finish(api, names(pods_of(api, 3))[0])
    assert ending(api, "Complete")["message"] == "Matched rules at index 0"
    pods_of(api, 1)


def test_suspending_removes_pods_without_counting_failures(api):
    api.create(job(backoffLimit=0))
    pods_of(api, 1)
    api.patch("jobs/work", {"spec": {"suspend": True}})
    wait_until(lambda: not api.list("pods"))
    api.patch("jobs/work", {"spec": {"suspend": False}})
    finish(api, *names(pods_of(api, 1)))
    ending(api, "Complete")
    assert "failed" not in api.get("jobs/work")["status"]
