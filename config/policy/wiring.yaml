# A migration wires a control plane that Git or a ClusterClass may own. Their older object would roll it onto
# machines that cannot reach etcd.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capi-etcd-wiring
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [controlplane.cluster.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [kubeadmcontrolplanes]
        operations: [UPDATE]
  matchConditions:
    - name: marked
      expression: "'etcd.cluster.x-k8s.io/keep' in oldObject.metadata.?annotations.orValue({})"
  variables:
    - name: words
      expression: >-
        object.metadata.?annotations[?'etcd.cluster.x-k8s.io/keep']
          .orValue(oldObject.metadata.annotations['etcd.cluster.x-k8s.io/keep']).split(',').filter(word, word != '')
    # The files, the commands, the endpoints and the arguments, before and after.
    - name: texts
      expression: >-
        [oldObject, object].map(version, [
          version.spec.?kubeadmConfigSpec.?files.orValue([]).map(file, string(file.path)).join(' '),
          version.spec.?kubeadmConfigSpec.?preKubeadmCommands.orValue([]).map(command, string(command)).join(' '),
          version.spec.?kubeadmConfigSpec.?clusterConfiguration.?etcd.?external.?endpoints.orValue([])
            .map(url, string(url)).join(' '),
          version.spec.?kubeadmConfigSpec.?clusterConfiguration.?apiServer.?extraArgs.orValue([])
            .map(flag, string(flag.value)).join(' ')])
    - name: lost
      expression: >-
        variables.words.filter(word,
          [0, 1, 2, 3].exists(list,
            variables.texts[0][list].contains(word) && !variables.texts[1][list].contains(word)))
  validations:
    - expression: size(variables.lost) == 0
      reason: Forbidden
      messageExpression: >-
        'New machines could not reach etcd without ' + variables.lost.join(' and ') + '. Wait for the migration to end,'
        + ' and give the source of this object what `clusterctl etcd migrate` prints.'
        + ' To remove it anyway, set the annotation etcd.cluster.x-k8s.io/keep to an empty value.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capi-etcd-wiring
spec:
  policyName: capi-etcd-wiring
  validationActions: [Deny]
