# Set the images and the settings, make the secrets that docs/operations.md lists, then `kubectl apply -k` this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: retrial

resources:
  - server.yaml
  - redis.yaml
  - runner.yaml

images:
  - name: retrial
    newName: registry.example.com/retrial
    newTag: v0.1.0
  - name: retrial-runner
    newName: registry.example.com/retrial-runner
    newTag: v0.1.0

configMapGenerator:
  - name: retrial-server
    literals:
      - RETRIAL_PUBLIC_URL=https://retrial.example.com
      - RETRIAL_LOGS_URL=s3://your-bucket/retrial
  - name: retrial-runner
    literals:
      - RETRIAL_LABELS=self-hosted,linux,x64,gpu
