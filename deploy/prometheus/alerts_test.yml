# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: only a long wait that lasts
    interval: 1m
    input_series:
      - {series: 'fairshard_oldest_runnable_seconds{queue="email", instance="a"}', values: 0+60x20}
      - {series: 'fairshard_oldest_runnable_seconds{queue="email", instance="b"}', values: 0+60x20}
      - {series: 'fairshard_oldest_runnable_seconds{queue="steady"}', values: 299x20}
    alert_rule_test:
      - {alertname: FairshardOldestWaitHigh, eval_time: 10m, exp_alerts: []}
      - alertname: FairshardOldestWaitHigh
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, queue: email}
            exp_annotations:
              summary: A runnable job of queue email has waited over 5 minutes.
              runbook: docs/runbook.md#fairshardoldestwaithigh

  - name: no consumers matters only with runnable jobs
    interval: 1m
    input_series:
      - {series: 'fairshard_consumers{queue="email"}', values: 2 2 0x10}
      - {series: 'fairshard_runnable_jobs{queue="email"}', values: 5x12}
      - {series: 'fairshard_consumers{queue="idle"}', values: 0x12}
      - {series: 'fairshard_runnable_jobs{queue="idle"}', values: 0x12}
      - {series: 'fairshard_consumers{queue="served"}', values: 1x12}
      - {series: 'fairshard_runnable_jobs{queue="served"}', values: 5x12}
    alert_rule_test:
      - {alertname: FairshardNoConsumers, eval_time: 3m, exp_alerts: []}
      - alertname: FairshardNoConsumers
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, queue: email}
            exp_annotations:
              summary: Queue email has runnable jobs and no consumer.
              runbook: docs/runbook.md#fairshardnoconsumers

  - name: new dead letters, not old ones
    interval: 1m
    input_series:
      - {series: 'fairshard_dead_letters_total{queue="email", shard="0"}', values: 7x5 8x20}
      - {series: 'fairshard_dead_letters_total{queue="old", shard="0"}', values: 900x25}
    alert_rule_test:
      - {alertname: FairshardDeadLettersGrowing, eval_time: 5m, exp_alerts: []}
      - alertname: FairshardDeadLettersGrowing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, queue: email}
            exp_annotations:
              summary: Queue email has new dead letters.
              runbook: docs/runbook.md#fairsharddeadlettersgrowing

  - name: repeated recoveries, not one crash
    interval: 1m
    input_series:
      - {series: 'fairshard_recovered_jobs_total{queue="email", shard="0"}', values: 0+3x30}
      - {series: 'fairshard_recovered_jobs_total{queue="once", shard="0"}', values: 0 32x29}
    alert_rule_test:
      - {alertname: FairshardRecoveriesRepeating, eval_time: 14m, exp_alerts: []}
      - alertname: FairshardRecoveriesRepeating
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, queue: email}
            exp_annotations:
              summary: Consumers of queue email keep losing their leases.
              runbook: docs/runbook.md#fairshardrecoveriesrepeating

  - name: a lasting lack of replicas, not a failover
    interval: 1m
    input_series:
      - {series: 'fairshard_unreplicated_enqueues_total{queue="email"}', values: 0+100x10}
      - {series: 'fairshard_unreplicated_enqueues_total{queue="blip"}', values: 0 50x9}
    alert_rule_test:
      - {alertname: FairshardUnreplicatedEnqueues, eval_time: 2m, exp_alerts: []}
      - alertname: FairshardUnreplicatedEnqueues
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, queue: email}
            exp_annotations:
              summary: Queue email is accepting jobs that no replica has.
              runbook: docs/runbook.md#fairshardunreplicatedenqueues

  - name: failures, not duplicates
    interval: 1m
    input_series:
      - {series: 'fairshard_enqueues_total{queue="email", result="unknown"}', values: 0+5x10}
      - {series: 'fairshard_enqueues_total{queue="fine", result="duplicate"}', values: 0+5x10}
    alert_rule_test:
      - {alertname: FairshardEnqueuesFailing, eval_time: 2m, exp_alerts: []}
      - alertname: FairshardEnqueuesFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, queue: email}
            exp_annotations:
              summary: Enqueues to queue email are failing.
              runbook: docs/runbook.md#fairshardenqueuesfailing

  - name: a shard that no server can read
    interval: 1m
    input_series:
      - {series: 'fairshard_shard_up{queue="email", shard="3"}', values: 1 0x9}
      - {series: 'fairshard_shard_up{queue="seen", shard="0", instance="a"}', values: 0x10}
      - {series: 'fairshard_shard_up{queue="seen", shard="0", instance="b"}', values: 1x10}
    alert_rule_test:
      - {alertname: FairshardShardsDown, eval_time: 2m, exp_alerts: []}
      - alertname: FairshardShardsDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, queue: email}
            exp_annotations:
              summary: Some shards of queue email do not answer.
              runbook: docs/runbook.md#fairshardshardsdown

  - name: Redis cannot be read
    interval: 1m
    input_series:
      - {series: 'fairshard_up', values: 1 1 0x10}
    alert_rule_test:
      - {alertname: FairshardMetricsMissing, eval_time: 6m, exp_alerts: []}
      - alertname: FairshardMetricsMissing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Queues cannot be read in full, so other alerts may stay silent.
              runbook: docs/runbook.md#fairshardmetricsmissing

  - name: nothing is scraped
    interval: 1m
    input_series:
      - {series: 'fairshard_up', values: 1 1 stale}
    alert_rule_test:
      - {alertname: FairshardMetricsMissing, eval_time: 6m, exp_alerts: []}
      - alertname: FairshardMetricsMissing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Queues cannot be read in full, so other alerts may stay silent.
              runbook: docs/runbook.md#fairshardmetricsmissing
