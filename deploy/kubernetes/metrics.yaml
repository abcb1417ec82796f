# Lists every pod in DNS for Prometheus. Those that are not ready have the most to tell.
apiVersion: v1
kind: Service
metadata:
  name: fairshard-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: fairshard
  ports:
    - {name: http, port: 9090, targetPort: http}
