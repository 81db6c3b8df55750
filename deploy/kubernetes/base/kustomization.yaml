apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - api.yaml
  - worker.yaml
  - poller.yaml
  - scheduler.yaml
  - flower.yaml

configMapGenerator:
  - name: jobseal
    literals:
      - JOBSEAL_LOG_FORMAT=json
      - JOBSEAL_SECRETS_DIR=/run/jobseal/secrets
      # Keep terminationGracePeriodSeconds of the worker and the poller at least 15 s longer.
      - JOBSEAL_DRAIN_TIMEOUT=300

patches:
  - path: every-pod.yaml
    target:
      kind: Deployment
  - path: trusted-pod.yaml
    target:
      kind: Deployment
      name: jobseal-(api|worker|poller|scheduler)

labels:
  - pairs:
      app.kubernetes.io/name: jobseal
    includeSelectors: true
