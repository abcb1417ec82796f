apiVersion: apps/v1
kind: Deployment
metadata:
  name: fairshard-dashboard
spec:
  # Alerts and scaling rest on its metrics, so there are two.
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: fairshard
      app.kubernetes.io/component: dashboard
  template:
    metadata:
      labels: *labels
    spec:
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
        - name: dashboard
          image: fairshard
          # Add a --host for each other name that it is reached by, such as an Ingress's.
          args: [serve, --listen=:8080, --host=fairshard-dashboard.fairshard.svc, --top-tenants=10]
          env:
            - name: FAIRSHARD_REDIS
              valueFrom:
                secretKeyRef: {name: fairshard, key: redis-url}
            - name: FAIRSHARD_TOKEN
              valueFrom:
                secretKeyRef: {name: fairshard, key: token}
            - name: FAIRSHARD_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: fairshard, key: read-token}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 45
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # It stays ready while Redis is away, which is when it is wanted.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: fairshard-dashboard
spec:
  selector:
    app.kubernetes.io/name: fairshard
    app.kubernetes.io/component: dashboard
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fairshard-dashboard
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fairshard
      app.kubernetes.io/component: dashboard
