"""The Grafana dashboard and the alert rules, judged by Prometheus's own tool."""

import json
import re
import shutil
import subprocess

from harness.contract import ROOT

MONITORING = ROOT / "deploy/monitoring"
PROMTOOL = shutil.which("promtool") or ROOT / "build/prometheus/usr/bin/promtool"
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
REQUESTS = "airlock_http_requests_total"

# For each alert, a series, its values each minute when all is well, and those when it is not.
ALERTS = {
    "AirlockDown": ('up{job="airlock"}', "1x60", "0x60"),
    "AirlockNotReady": ("airlock_ready", "1x60", "0x60"),
    "AirlockFailsRequests": (REQUESTS + '{status="500"}', "1x60", "0+5x60"),
    "AirlockRefusesTenant": (REQUESTS + '{status="429",tenant="a"}', "1x60", "0+5x60"),
    "AirlockHostFull": ("airlock_vms_waiting", "0x60", "2x60"),
    "AirlockDiskLow": ("airlock_host_free_disk_bytes", "9000000000x60", "2000000000x60"),
    "AirlockMemoryLow": ("airlock_host_free_memory_bytes", "9000000000x60", "400000000x60"),
    "AirlockWebhookFailing": ("airlock_webhooks_failing", "0x60", "1x60"),
}


def promtool(*words, document, folder):
    (folder / "input.yml").write_text(json.dumps(document))
    done = subprocess.run([PROMTOOL, *words, folder / "input.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_when_it_should(tmp_path):
    assert set(re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text())) == set(ALERTS)
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "45m",
                    "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1}] * fires,
                }
            ],
        }
        for name, (series, *both) in ALERTS.items()
        for fires, values in enumerate(both)
    ]
    document = {"rule_files": [str(MONITORING / "alerts.yml")], "tests": tests}
    promtool("test", "rules", document=document, folder=tmp_path)


def test_the_queries_are_valid_and_name_metrics_that_exist(workspace, tmp_path):
    rules = [{"record": "a", "expr": each.replace("$__rate_interval", "1m")} for each in QUERIES]
    document = {"groups": [{"name": "dashboard", "rules": rules}]}
    promtool("check", "rules", "--lint=none", document=document, folder=tmp_path)
    served = workspace.serve(warm=1).api.get("/metrics").body.decode()
    text = "".join(path.read_text() for path in MONITORING.iterdir())
    named = set(re.findall(r"\b(?:airlock|process)_\w+", text))
    assert named <= set(re.findall(r"^\w+", served, re.MULTILINE))
