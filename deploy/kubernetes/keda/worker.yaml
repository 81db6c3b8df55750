apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: jobseal-worker
spec:
  scaleTargetRef:
    name: jobseal-worker
  minReplicaCount: 2 # not 0: without a worker, jobs wait as `no_worker`, which the query leaves out
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: # slowly, since the pod that goes may be a busy one
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # The slots that could be busy: jobs that lack only a worker's slot, and those that have one.
        # Every API pod reports the whole ledger, hence `max`. Shared tools hold many leases in one slot, hence the cap.
        query: >-
          sum(max by (queue) (jobseal_queue_depth{namespace="jobseal", service="worker", waiting="slots_busy"}))
          + (max(jobseal_leases{namespace="jobseal", service="worker"})
          < max(jobseal_slots{namespace="jobseal", service="worker"})
          or max(jobseal_slots{namespace="jobseal", service="worker"}))
        threshold: "4" # the worker's --concurrency
        ignoreNullValues: "false" # missing metrics are an error, and no reason to scale down
