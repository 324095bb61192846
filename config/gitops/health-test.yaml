# For hack/check_health.py: by kind and health, the conditions of objects that must have it.
# Each is TYPE=STATUS:REASON, with "@old" if it is about an earlier generation.
EtcdCluster:
  Healthy:
    - Available=True:Available Paused=False:NotPaused Progressing=False:Converged
    - Available=True:Available BackupCurrent=False:Overdue Progressing=False:Converged
  Progressing:
    - ""
    - Available=False:NotAvailable Progressing=True:Founding
    - Available=True:Available Progressing=True:Joining
    - Available=False:ClusterNotFound Progressing=False:ClusterNotFound
    - Progressing=False:TemplateNotFound
    - Available=False:WaitingForCA Progressing=False:WaitingForCA
    - Available=True:Available Progressing=False:InternalError
    - Available=Unknown:AgentsUnreachable Progressing=False:Converged
    - Available=True:Available@old Progressing=False:Converged@old
    - Available=True:Available@old Progressing=False:Converged
    - Available=True:Available@old Progressing=False:RolledBack@old
  Degraded:
    - Available=False:NoQuorum Progressing=False:NoQuorum
    - Available=True:Available Progressing=False:RolledBack
    - Available=True:Available@old Progressing=False:InvalidSpec
    - Available=False:NoSpace Progressing=False:Converged
  Suspended:
    - Available=True:Available Paused=True:Paused Progressing=False:Converged
    - Available=False:NoQuorum@old Paused=True:Paused Progressing=False:NoQuorum@old
    - Paused=True:Paused
EtcdShard:
  Healthy:
    - Ready=True:Ready
  Progressing:
    - ""
    - Ready=False:WaitingForStore
    - Ready=False:WaitingForGateway
    - Ready=False:Moving
    - Ready=False:WaitingForCA
    - Ready=False:RollingControlPlane
    - Ready=False:ClusterNotFound
    - Ready=False:StoreNotFound
    - Ready=False:ControlPlaneNotFound
    - Ready=False:InternalError
    - Ready=False:Deleting
    - Ready=True:Ready@old
    - Ready=False:Overlap@old
  Degraded:
    - Ready=False:Overlap
    - Ready=False:OverridesDiffer
EtcdSnapshot:
  Healthy: ["Completed=True:Succeeded"]
  Progressing: ["", "Completed=False:Pending", "Completed=False:Failing"]
  Degraded: ["Completed=False:Failed"]
EtcdRestore:
  Healthy: ["Completed=True:Succeeded"]
  Progressing: ["", "Completed=False:Stopping"]
  Degraded: ["Completed=False:Failed"]
