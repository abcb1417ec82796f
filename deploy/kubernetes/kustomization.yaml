# Consumers and the dashboard, for a Redis that you run. They need the Secret "fairshard": see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fairshard
resources:
  - consumer.yaml
  - dashboard.yaml
  - metrics.yaml
  - scaling.yaml
images:
  # Set newName and newTag to where you pushed the image. The name below belongs to no registry.
  - name: fairshard
    newName: registry.invalid/fairshard
    newTag: latest
