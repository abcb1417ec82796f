# Every "fairshard serve" reports the same Redis, so its series are merged with max, never summed.
groups:
  - name: fairshard
    rules:
      - alert: FairshardOldestWaitHigh
        expr: |
          max by (namespace, queue) (fairshard_oldest_runnable_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A runnable job of queue {{ $labels.queue }} has waited over 5 minutes.
          runbook: docs/runbook.md#fairshardoldestwaithigh

      - alert: FairshardNoConsumers
        expr: |
          max by (namespace, queue) (fairshard_consumers) == 0
          and max by (namespace, queue) (fairshard_runnable_jobs) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Queue {{ $labels.queue }} has runnable jobs and no consumer.
          runbook: docs/runbook.md#fairshardnoconsumers

      - alert: FairshardDeadLettersGrowing
        expr: |
          sum by (namespace, queue) (max by (namespace, queue, shard) (increase(fairshard_dead_letters_total[15m]))) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} has new dead letters.
          runbook: docs/runbook.md#fairsharddeadlettersgrowing

      # It waits longer than its window, so one crash does not fire it.
      - alert: FairshardRecoveriesRepeating
        expr: |
          sum by (namespace, queue) (max by (namespace, queue, shard) (increase(fairshard_recovered_jobs_total[15m]))) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Consumers of queue {{ $labels.queue }} keep losing their leases.
          runbook: docs/runbook.md#fairshardrecoveriesrepeating

      - alert: FairshardUnreplicatedEnqueues
        expr: |
          sum by (namespace, queue) (rate(fairshard_unreplicated_enqueues_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} is accepting jobs that no replica has.
          runbook: docs/runbook.md#fairshardunreplicatedenqueues

      - alert: FairshardEnqueuesFailing
        expr: |
          sum by (namespace, queue) (rate(fairshard_enqueues_total{result=~"refused|unknown"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Enqueues to queue {{ $labels.queue }} are failing.
          runbook: docs/runbook.md#fairshardenqueuesfailing

      - alert: FairshardShardsDown
        expr: |
          count by (namespace, queue) (max by (namespace, queue, shard) (fairshard_shard_up) == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Some shards of queue {{ $labels.queue }} do not answer.
          runbook: docs/runbook.md#fairshardshardsdown

      - alert: FairshardMetricsMissing
        expr: |
          max by (namespace) (fairshard_up) == 0 or absent(fairshard_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Queues cannot be read in full, so other alerts may stay silent.
          runbook: docs/runbook.md#fairshardmetricsmissing
