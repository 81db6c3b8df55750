apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobseal-worker
spec:
  # No `replicas`: each apply would undo the autoscaler's count.
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
    spec:
      terminationGracePeriodSeconds: 320
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: worker
      containers:
        - name: jobseal
          args: [worker, --concurrency, "4", --probe-host, 0.0.0.0, --probe-port, "8001"]
          ports:
            - {name: http, containerPort: 8001}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 4Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobseal-worker
spec:
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
