# For `promtool test rules`: a sick JVM raises each alert, and a well one none.
rule_files: [../../packaging/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'fjbpf_finding_ratio{instance="sick", process="A", kind="stuck", subject="a lock"}', values: 1x20}
      - {series: 'fjbpf_finding_ratio{instance="sick", process="A", kind="contention", subject="a lock"}', values: 0.5x20}
      - {series: 'fjbpf_finding_ratio{instance="well", process="A", kind="contention", subject="a lock"}', values: _x16 0.5x3}
      - {series: 'fjbpf_executor_queue_seconds_total{instance="sick", process="A", executor="http"}', values: 0+200x20}
      - {series: 'fjbpf_executor_tasks_total{instance="sick", process="A", executor="http"}', values: 0+100x20}
      - {series: 'fjbpf_executor_queue_seconds_total{instance="well", process="A", executor="http"}', values: 0+2x20}
      - {series: 'fjbpf_executor_tasks_total{instance="well", process="A", executor="http"}', values: 0+100x20}
      - {series: 'fjbpf_gc_pause_seconds_total{instance="sick", process="A"}', values: 0+12x20}
      - {series: 'fjbpf_jvms{instance="sick", process="A", attached="false"}', values: 1x20}
      - {series: 'fjbpf_gc_pause_seconds_total{instance="well", process="A"}', values: 0+12x20}
      - {series: 'fjbpf_jvms{instance="well", process="A", attached="false"}', values: 4x20}
      - {series: 'fjbpf_findings_kept_total{instance="sick", kind="stuck"}', values: 0x15 1x4}
      - {series: 'fjbpf_findings_kept_total{instance="well", kind="stuck"}', values: 1x20}
      - {series: 'fjbpf_samples_lost_total{instance="sick"}', values: 0+100x20}
      - {series: 'fjbpf_samples_total{instance="sick"}', values: 0+1000x20}
      - {series: 'fjbpf_samples_lost_total{instance="well"}', values: 0+1x20}
      - {series: 'fjbpf_samples_total{instance="well"}', values: 0+1000x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="JvmStuck", instance="sick"}', value: 1}
          - {labels: '{alertname="JvmLosesTime", instance="sick"}', value: 1}
          - {labels: '{alertname="JvmTasksQueue", instance="sick"}', value: 1}
          - {labels: '{alertname="JvmPauses", instance="sick"}', value: 1}
          - {labels: '{alertname="FjbpfKeptARecording", instance="sick"}', value: 1}
          - {labels: '{alertname="FjbpfLosesData", instance="sick"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'fjbpf_heap_after_gc_bytes{instance="heap", process="A"}', values: 100+3x130}
      - {series: 'fjbpf_heap_limit_bytes{instance="heap", process="A"}', values: 1000x130}
      - {series: 'fjbpf_resident_bytes{instance="native", process="A", part="heap"}', values: 1000x130}
      - {series: 'fjbpf_resident_bytes{instance="native", process="A", part="other"}', values: 100+3x130}
      - {series: 'fjbpf_memory_limit_bytes{instance="native", process="A"}', values: 2000x130}
      # A cache that fills, and then stays as it is.
      - {series: 'fjbpf_heap_after_gc_bytes{instance="well", process="A"}', values: 100+20x20 500x109}
      - {series: 'fjbpf_heap_limit_bytes{instance="well", process="A"}', values: 1000x130}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 128m
        exp_samples:
          - {labels: '{alertname="JvmRunsOutOfMemory", instance="heap"}', value: 1}
          - {labels: '{alertname="JvmRunsOutOfMemory", instance="native"}', value: 1}
