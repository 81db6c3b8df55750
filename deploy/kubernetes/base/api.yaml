apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobseal-api
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        app.kubernetes.io/component: api
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9100"
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: api
      containers:
        - name: jobseal
          args: [api, --host, 0.0.0.0, --port, "8000", --metrics-port, "9100"]
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9100}
          lifecycle:
            preStop: # goes on serving until the Service has stopped sending requests here
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobseal-api
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: api
---
apiVersion: v1
kind: Service
metadata:
  name: jobseal-api
spec:
  selector:
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: 8000, targetPort: http}
