# Each expression is a query and then a threshold, which is yours to adjust.
groups:
  - name: hunch
    rules:
      - alert: HunchDown
        expr: up{job="hunch"} < 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or has been loading for 15 minutes."

      - alert: HunchRequestsFail
        expr: sum by (instance, reason) (increase(hunch_request_failure_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests on {{ $labels.instance }} end with an error ({{ $labels.reason }}): see its log."

      - alert: HunchQueueStaysLong
        expr: min_over_time(vllm:num_requests_waiting[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets more requests than it can serve: add a replica."

      - alert: HunchFirstTokenIsSlow
        expr: >-
          histogram_quantile(0.95, sum by (instance, le) (rate(vllm:time_to_first_token_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One request in twenty on {{ $labels.instance }} waits over 10 seconds for its first token."

      - alert: HunchPreempts
        expr: rate(vllm:num_preemptions_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The cache of {{ $labels.instance }} is too small: use an FP8 cache, or lower --max-num-seqs."

      - alert: HunchServesDummyWeights
        expr: hunch_dummy_weights > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs with --load-format dummy, so its replies mean nothing."
