# A patch for Argo CD's ConfigMap. See docs/guides/gitops.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.etcd.cluster.x-k8s.io_EtcdCluster: |
    local current = {}
    for _, c in ipairs(obj.status and obj.status.conditions or {}) do
      if c.observedGeneration == obj.metadata.generation then current[c.type] = c end
    end
    local function because(status, c)
      return {status = status, message = c.reason .. ": " .. (c.message or "")}
    end
    -- These pass while the rest of a sync arrives, or are retried.
    local passing = {ClusterNotFound = true, TemplateNotFound = true, WaitingForCA = true, InternalError = true}
    local paused, progressing, available = current.Paused, current.Progressing, current.Available

    if paused and paused.status == "True" then return because("Suspended", paused) end
    if progressing and progressing.reason ~= "Converged" then
      local moves = progressing.status == "True" or passing[progressing.reason]
      return because(moves and "Progressing" or "Degraded", progressing)
    end
    if not (progressing and available) then
      return {status = "Progressing", message = "The manager has not seen this spec yet"}
    end
    if available.status == "True" then return {status = "Healthy"} end
    return because(available.status == "False" and "Degraded" or "Progressing", available)

  resource.customizations.health.etcd.cluster.x-k8s.io_EtcdShard: |
    local passing = {
      Moving = true, WaitingForStore = true, WaitingForGateway = true, WaitingForCA = true, RollingControlPlane = true,
      ClusterNotFound = true, StoreNotFound = true, ControlPlaneNotFound = true, InternalError = true, Deleting = true,
    }
    for _, c in ipairs(obj.status and obj.status.conditions or {}) do
      if c.type == "Ready" and c.observedGeneration == obj.metadata.generation then
        if c.status == "True" then return {status = "Healthy"} end
        local status = passing[c.reason] and "Progressing" or "Degraded"
        return {status = status, message = c.reason .. ": " .. (c.message or "")}
      end
    end
    return {status = "Progressing", message = "The manager has not seen this spec yet"}

  resource.customizations.health.etcd.cluster.x-k8s.io_EtcdSnapshot: |
    for _, c in ipairs(obj.status and obj.status.conditions or {}) do
      if c.type == "Completed" then
        if c.status == "True" then return {status = "Healthy"} end
        local status = c.reason == "Failed" and "Degraded" or "Progressing"
        return {status = status, message = c.reason .. ": " .. (c.message or "")}
      end
    end
    return {status = "Progressing", message = "The manager has not seen this request yet"}

  resource.customizations.health.etcd.cluster.x-k8s.io_EtcdRestore: |
    for _, c in ipairs(obj.status and obj.status.conditions or {}) do
      if c.type == "Completed" then
        if c.status == "True" then return {status = "Healthy"} end
        local status = c.reason == "Failed" and "Degraded" or "Progressing"
        return {status = status, message = c.reason .. ": " .. (c.message or "")}
      end
    end
    return {status = "Progressing", message = "The manager has not seen this request yet"}
