apiVersion: v1
kind: Namespace
metadata:
  name: capi-etcd-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capi-etcd-manager
  namespace: capi-etcd-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: capi-etcd-manager
  namespace: capi-etcd-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: capi-etcd-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: capi-etcd-manager
    spec:
      serviceAccountName: capi-etcd-manager
      terminationGracePeriodSeconds: 10
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: manager
          image: localhost/capi-etcd-manager:v0.1.0
          args:
            - --leader-elect
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          envFrom:
            # Manager-wide settings, such as AWS keys or CAPI_ETCD_MIRROR, that outlive an upgrade.
            - secretRef:
                name: capi-etcd-manager-env
                optional: true
          ports:
            - name: health
              containerPort: 9440
            # Open only with --manager-address.
            - name: calls
              containerPort: 2382
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
