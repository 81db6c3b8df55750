apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobseal-poller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: poller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: poller
    spec:
      terminationGracePeriodSeconds: 320
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: poller
      containers:
        - name: jobseal
          args: [poller, --probe-host, 0.0.0.0, --probe-port, "8001"]
          ports:
            - {name: http, containerPort: 8001}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobseal-poller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: poller
