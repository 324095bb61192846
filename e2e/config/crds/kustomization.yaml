resources: [cluster.yaml, cluster-template.yaml, machine.yaml, machine-template.yaml, legacy.yaml]

# A machine's schema is written once, in machine.yaml.
replacements:
  - source:
      name: labmachines.infrastructure.cluster.x-k8s.io
      fieldPath: spec.versions.0.schema.openAPIV3Schema.properties.spec
    targets:
      - select: {name: labmachinetemplates.infrastructure.cluster.x-k8s.io}
        fieldPaths: [spec.versions.0.schema.openAPIV3Schema.properties.spec.properties.template.properties.spec]
  - source: {name: labmachines.infrastructure.cluster.x-k8s.io, fieldPath: spec.versions.0.schema}
    targets:
      - select: {name: legacylabmachines.infrastructure.cluster.x-k8s.io}
        fieldPaths: [spec.versions.0.schema]
  - source: {name: labmachinetemplates.infrastructure.cluster.x-k8s.io, fieldPath: spec.versions.0.schema}
    targets:
      - select: {name: legacylabmachinetemplates.infrastructure.cluster.x-k8s.io}
        fieldPaths: [spec.versions.0.schema]
