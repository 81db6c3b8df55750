# A patch for the services that hold the secret and use the store: all but Flower.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: jobseal
          envFrom:
            - configMapRef:
                name: jobseal
            - secretRef: {name: jobseal-store, optional: true} # AWS_*, unless the pods have an identity
          env:
            - name: JOBSEAL_SECRET
              valueFrom:
                secretKeyRef: {name: jobseal, key: JOBSEAL_SECRET}
            - name: JOBSEAL_OLD_SECRETS
              valueFrom:
                secretKeyRef: {name: jobseal, key: JOBSEAL_OLD_SECRETS, optional: true}
          volumeMounts:
            - {name: credentials, mountPath: /run/jobseal/secrets, readOnly: true}
          # Five minutes to import the app. Liveness asks nothing of Redis, so an outage restarts nobody.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 6
            failureThreshold: 3
      volumes:
        # For `ctx.secret`. As files, they are renewed without a restart.
        - name: credentials
          secret: {secretName: jobseal-credentials, optional: true}
