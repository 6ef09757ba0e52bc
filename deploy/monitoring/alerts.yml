# Prometheus's rules for Airlock. They expect a scrape job with the name airlock.
groups:
  - name: airlock
    rules:
      - alert: AirlockDown
        expr: up{job="airlock"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: AirlockNotReady
        expr: airlock_ready == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no creates. Its /readyz or its log says why."
      - alert: AirlockFailsRequests
        expr: sum by (instance) (rate(airlock_http_requests_total{status="500"}[10m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers with 500. Its log has the errors."
      - alert: AirlockRefusesTenant
        expr: >-
          sum by (tenant) (rate(airlock_http_requests_total{status=~"429|503",tenant!=""}[5m]))
          / sum by (tenant) (rate(airlock_http_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the requests of {{ $labels.tenant }} are refused."
      - alert: AirlockHostFull
        expr: airlock_vms_waiting > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Sandboxes keep waiting for room on {{ $labels.instance }}."
      - alert: AirlockDiskLow
        expr: airlock_host_free_disk_bytes < 5 * 2^30
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has under 5 GiB of disk left."
      - alert: AirlockMemoryLow
        expr: airlock_host_free_memory_bytes < 2^29
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is about to suspend sandboxes for lack of memory."
      - alert: AirlockWebhookFailing
        expr: airlock_webhooks_failing > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A webhook of {{ $labels.tenant }} fails. `airlock webhook ls` says why."
