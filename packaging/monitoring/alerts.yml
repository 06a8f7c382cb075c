# Prometheus alert rules for the metrics of `fjbpf serve`. Add this file to `rule_files`.
groups:
  - name: fjbpf
    rules:
      - alert: JvmStuck
        expr: max by (instance, process, container_id) (fjbpf_finding_ratio{kind="stuck"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Work in {{ $labels.process }} waits or spins, and nothing that can run will end that.
          description: On {{ $labels.instance }}, `sudo fjbpf top` says who waits for whom.

      - alert: JvmLosesTime
        expr: max by (instance, process, container_id, kind) (avg_over_time(fjbpf_finding_ratio{kind!~"stuck|leak"}[1m])) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.process }} has had the finding {{ $labels.kind }} for ten minutes."
          description: About {{ $value | humanizePercentage }} of its time is at stake. On {{ $labels.instance }}, `sudo fjbpf top` names the line.

      # A real leak is too slow for one interval to show, so this looks at the last hour.
      - alert: JvmRunsOutOfMemory
        expr: >-
          predict_linear(fjbpf_heap_after_gc_bytes[1h], 4 * 3600) > fjbpf_heap_limit_bytes
          or predict_linear((sum without (part) (fjbpf_resident_bytes{part!~"heap|files"}))[1h:1m], 4 * 3600)
          + ignoring (part) fjbpf_resident_bytes{part="heap"} > fjbpf_memory_limit_bytes
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The memory of {{ $labels.process }} keeps growing, and would reach its limit within four hours.
          description: On {{ $labels.instance }}, `sudo fjbpf record --live --native-memory` names the line.

      - alert: JvmTasksQueue
        expr: rate(fjbpf_executor_queue_seconds_total[5m]) / rate(fjbpf_executor_tasks_total[5m]) > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tasks wait for over a second in the queue of {{ $labels.executor }}, in {{ $labels.process }}.

      - alert: JvmPauses
        expr: rate(fjbpf_gc_pause_seconds_total[5m]) / on (instance, process, container_id) sum by (instance, process, container_id) (fjbpf_jvms) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The collector stops {{ $labels.process }} for {{ $value | humanizePercentage }} of the time.

      - alert: FjbpfKeptARecording
        expr: increase(fjbpf_findings_kept_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: fjbpf has kept the minutes around a finding of the kind {{ $labels.kind }}.
          description: The file is in `kept`, under the `--dir` of {{ $labels.instance }}.

      - alert: FjbpfLosesData
        expr: >-
          rate(fjbpf_samples_lost_total[5m]) > 0.05 * rate(fjbpf_samples_total[5m])
          or rate(fjbpf_recording_chunks_lost_total[5m]) > 0
          or sum without (reason) (rate(fjbpf_otlp_profiles_dropped_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: fjbpf on {{ $labels.instance }} loses samples, recordings or profiles. Its log says why.
