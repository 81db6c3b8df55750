# One durable Redis, with no failover: while it restarts, submits fail and running jobs wait.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: jobseal-redis
spec:
  serviceName: jobseal-redis
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: jobseal
      app.kubernetes.io/component: redis
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: redis
          image: redis:8
          args:
            - redis-server
            - --requirepass
            - $(REDISCLI_AUTH)
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --appendfsync
            - always
            - --save
            - ""
            - --maxmemory
            - 1gb
            - --maxmemory-policy
            - noeviction
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: jobseal, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          # No liveness probe: killing a Redis that is loading its data would only start the load again.
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 3
            timeoutSeconds: 3
          resources: # admitted jobs may take it past maxmemory, and a rewrite of its log forks it
            requests: {cpu: 500m, memory: 3Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: jobseal-redis
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: jobseal
    app.kubernetes.io/component: redis
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobseal-redis
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: jobseal
      app.kubernetes.io/component: redis
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: jobseal
      ports:
        - port: 6379
