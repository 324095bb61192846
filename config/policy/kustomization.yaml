apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deletion.yaml
  - namespace.yaml
