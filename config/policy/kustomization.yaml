apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - deletion.yaml
  - machines.yaml
  - namespace.yaml
  - overrides.yaml
  - wiring.yaml
