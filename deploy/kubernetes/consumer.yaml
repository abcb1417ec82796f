apiVersion: apps/v1
kind: Deployment
metadata:
  name: fairshard-consumer
spec:
  # KEDA sets the number of replicas.
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: fairshard
      app.kubernetes.io/component: consumer
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  template:
    metadata:
      labels: *labels
    spec:
      # Longer than --grace, with time to hand unfinished jobs back.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: consumer
          # A stand-in, which acknowledges jobs without doing them. Put your own program here before you name a real queue.
          image: fairshard
          args: [bench, consume, demo, --listen=:9090, --concurrency=32, --grace=25s, --timeout=60s]
          env:
            - name: FAIRSHARD_REDIS
              valueFrom:
                secretKeyRef: {name: fairshard, key: redis-url}
          ports:
            - {name: http, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 45
          # /healthz passes while Redis is away, so an outage restarts nothing.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # /readyz stops a rollout whose pods cannot reach every shard.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fairshard-consumer
spec:
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fairshard
      app.kubernetes.io/component: consumer
