apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobseal-flower
spec:
  replicas: 1 # nothing depends on it, so it has no disruption budget
  selector:
    matchLabels:
      app.kubernetes.io/component: flower
  template:
    metadata:
      labels:
        app.kubernetes.io/component: flower
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: jobseal
          args: [flower, --port, "5555", --address=0.0.0.0]
          env:
            - name: FLOWER_BASIC_AUTH
              valueFrom:
                secretKeyRef: {name: jobseal, key: FLOWER_BASIC_AUTH}
          ports:
            - {name: http, containerPort: 5555}
          startupProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: jobseal-flower
spec:
  selector:
    app.kubernetes.io/component: flower
  ports:
    - {name: http, port: 5555, targetPort: http}
