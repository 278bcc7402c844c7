apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: retrial-redis
spec:
  serviceName: retrial-redis
  selector:
    matchLabels: {app: retrial-redis}
  template:
    metadata:
      labels: {app: retrial-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7
          args: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: retrial-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}
          resources:
            requests: {cpu: 100m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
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
  name: retrial-redis
spec:
  clusterIP: None
  selector: {app: retrial-redis}
  ports:
    - {name: redis, port: 6379}
---
# Runners run pull requests' code, so only the servers reach the store.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: retrial-redis
spec:
  podSelector:
    matchLabels: {app: retrial-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: retrial-server}
      ports:
        - port: 6379
