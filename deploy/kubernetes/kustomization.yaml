# What you edit: the image, the settings, and which parts you want. docs/operations/deployment.md says how to make the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobseal

resources:
  - base
  - redis # leave it out if you have a Redis
  - postgres # leave it out if you have a PostgreSQL
  - keda # without KEDA, leave it out and give the worker a count under `replicas`

images:
  - name: jobseal
    newName: registry.example/jobseal
    newTag: 0.2.0

# The ConfigMap's name carries a hash of its content, so a change here rolls the pods.
configMapGenerator:
  - name: jobseal
    behavior: merge
    literals:
      - JOBSEAL_APP=jobseal_demo.app:app
      - JOBSEAL_ARTIFACTS=s3://YOUR-BUCKET/jobseal
