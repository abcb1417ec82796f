apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: fairshard-consumer
spec:
  scaleTargetRef:
    name: fairshard-consumer
  # Never 0: consumers also recover leases and fire cron schedules.
  minReplicaCount: 2
  maxReplicaCount: 20
  # The trigger that asks for more pods wins. A missing series is an error, not 0, so an outage does not scale down.
  triggers:
    # A pod for each 500 jobs that could run now. Paused, throttled and key-blocked jobs call for none. The
    # minimum ignores the instants at which a limited tenant may run, when its whole backlog counts.
    - name: runnable
      type: prometheus
      metadata:
        serverAddress: &prometheus http://prometheus.monitoring.svc:9090
        query: max(min_over_time(fairshard_runnable_jobs{namespace="fairshard", queue="demo"}[1m]))
        threshold: "500"
        ignoreNullValues: "false"
    # A fleet that keeps up has no backlog, and must not shrink for that. This aims at 24 of a pod's 32 workers busy.
    - name: busy
      type: prometheus
      metadata:
        serverAddress: *prometheus
        query: max(avg_over_time(fairshard_fleet_busy_workers{namespace="fairshard", queue="demo"}[2m]))
        threshold: "24"
        ignoreNullValues: "false"
