"""`coracle why` on text, as people really paste it."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parents[1] / "why/cases").iterdir())
MANGLINGS = {
    "as it is": lambda text: text,
    "without indentation": lambda text: re.sub(r"(?m)^[ \t]+", "", text),
    "on one line": lambda text: " ".join(text.split()),
    "from Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "with line numbers": lambda text: "".join(f"{n:4}  {line}\n" for n, line in enumerate(text.splitlines(), 1)),
    "quoted": lambda text: re.sub(r"(?m)^", "> ", text),
    "from CI": lambda text: re.sub(r"(?m)^", "2025-03-11T09:14:04.0130004Z ", text),
}
HOSTILE = 'Warning Failed 5s kubelet Failed to pull image "a/b:1": not found <script>alert(1)</script> \x1b]0;x\x07\n'


def why(coracle, text, *options):
    return coracle.run("why", "-", *options, stdin=text)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_cause_is_named_however_the_paste_is_mangled(coracle, case):
    expected = json.loads((case / "expected.json").read_text())
    for name, mangle in MANGLINGS.items():
        result = why(coracle, mangle((case / "input.txt").read_text()), "-o", "json")
        findings = json.loads(result.stdout)["findings"]
        first = (findings[0]["cause"], findings[0]["object"]["name"] or None) if findings else (None, None)
        assert (first, result.returncode) == ((expected["cause"], expected["object"]), int(bool(findings))), name
        assert all(finding["evidence"] and finding["fix"] for finding in findings), name


@pytest.mark.parametrize("text", ["", "My pod was OOMKilled, I think. Help!", "make: *** [all] Error 2", "\x01\x02{{{"])
def test_input_without_evidence_is_never_called_healthy(coracle, text):
    result = why(coracle, text)
    assert (result.returncode, result.stdout) == (2, "")
    assert "no evidence" in result.stderr


def test_a_symptom_alone_is_neither_healthy_nor_guessed_at(coracle):
    (finding,) = json.loads(why(coracle, "web-0 0/1 CrashLoopBackOff 7 (2m ago) 14m", "-o", "json").stdout)["findings"]
    assert (finding["cause"], finding["fix"]) == ("cause-not-shown", "kubectl describe Pod web-0")


def test_two_minutes_only_suggest_what_a_denial_proves(coracle):
    described = (CASES[0].parent / "paste-flattened-describe/input.txt").read_text()
    (lead,) = json.loads(why(coracle, described, "-o", "json").stdout)["findings"][0]["leads"]
    assert "caches never synced" in lead
    denial = (
        'endpointslices.discovery.k8s.io is forbidden: User "system:serviceaccount:platform:queue" cannot list'
        ' resource "endpointslices" in API group "discovery.k8s.io" at the cluster scope'
    )
    finding = json.loads(why(coracle, f"{described}\n\n{denial}", "-o", "json").stdout)["findings"][0]
    assert finding["cause"] == "rbac-denied"
    rule = '- apiGroups: ["discovery.k8s.io"]\n  resources: ["endpointslices"]\n  verbs: [get, list, watch]'
    assert finding["fix"].endswith(rule)


def test_pasted_text_stays_text(coracle):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(why(coracle, HOSTILE, "-o", "html").stdout)
    assert "article" in tags and "script" not in tags
    terminal = why(coracle, HOSTILE).stdout
    assert "<script>" in terminal and "\x1b" not in terminal and "\x07" not in terminal
    invalid = json.loads(why(coracle, 'no matches for kind "A$(reboot)" in version "v1"', "-o", "json").stdout)
    assert "$(" not in invalid["findings"][0]["fix"]


def test_a_readiness_failure_is_not_blamed_on_a_container_that_is_not_running(coracle):
    def causes(state):
        about = {"kind": "Pod", "name": "db", "namespace": "default"}
        status = {"phase": "Running", "containerStatuses": [{"name": "main", "ready": False, "state": state}]}
        failure = {"type": "Warning", "reason": "Unhealthy", "count": 9, "message": "Readiness probe failed: no"}
        items = [
            {"apiVersion": "v1", "kind": "Pod", "metadata": about, "status": status},
            {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "db.1"}, "involvedObject": about, **failure},
        ]
        paste = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2)
        return [
            found["cause"]
            for found in json.loads(coracle.run("why", "-", "-o", "json", stdin=paste).stdout)["findings"]
        ]

    assert causes({"running": {}}) == ["readiness-probe-fails"]
    assert causes({"waiting": {"reason": "PodInitializing"}}) == ["cause-not-shown"]
