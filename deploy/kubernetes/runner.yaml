# Each pod keeps one GPU, from NVIDIA's device plugin. Bubblewrap cannot make
# its namespaces in an unprivileged pod, so these runners are given no fork's commit.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: retrial-runner
spec:
  replicas: 1
  # A new pod cannot start until the old one has freed its GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app: retrial-runner}
  template:
    metadata:
      labels: {app: retrial-runner}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM the runner lets its present trial end, and hands the job back.
      terminationGracePeriodSeconds: 1800
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: runner
          image: retrial-runner
          args: [runner]
          envFrom:
            - configMapRef: {name: retrial-runner}
          env:
            - {name: RETRIAL_SERVER, value: "http://retrial-server"}
            - {name: RETRIAL_SANDBOX, value: "off"}
            - {name: RETRIAL_RUNNER_TOKEN_FILE, value: /etc/retrial/token}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /etc/retrial, readOnly: true}
            - {name: work, mountPath: /work}
            # NCCL and data loaders need more shared memory than a container's 64 MB.
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: token
          secret: {secretName: retrial-runner}
        - {name: work, emptyDir: {}}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
