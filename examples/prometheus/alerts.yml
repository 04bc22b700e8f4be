# List this file under rule_files in prometheus.yml.
groups:
  - name: highwater
    rules:
      - alert: JobNearMemoryLimit
        expr: highwater_job_need_bytes / highwater_job_limit_bytes > 0.95
        for: 2m
        labels:
          severity: info
        annotations:
          summary: >-
            Job {{ $labels.job_id }} of {{ $labels.user }} needs
            {{ $value | humanizePercentage }} of its limit on {{ $labels.instance }}

      - alert: JobWillRunOutOfMemory
        expr: predict_linear(highwater_job_need_bytes[10m], 1800) > highwater_job_limit_bytes
        for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            Job {{ $labels.job_id }} of {{ $labels.user }} will reach its limit on
            {{ $labels.instance }} within half an hour

      - alert: ManyJobsKilledForMemory
        expr: sum(highwater_recently_killed_jobs) >= 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} jobs ran out of memory in the last 15 minutes"

      - alert: HighwaterMetricsStale
        expr: time() - highwater_collected_timestamp_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Check highwater-metrics.timer on {{ $labels.instance }}

      - alert: HighwaterSwitchedOff
        expr: highwater_switched_off == 1
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: /run/highwater/off has stopped sampling on {{ $labels.instance }} for a day
