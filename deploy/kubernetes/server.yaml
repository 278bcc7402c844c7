apiVersion: apps/v1
kind: Deployment
metadata:
  name: retrial-server
spec:
  replicas: 2
  selector:
    matchLabels: {app: retrial-server}
  template:
    metadata:
      labels: {app: retrial-server}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: retrial
          args: [serve]
          envFrom:
            - configMapRef: {name: retrial-server}
            - secretRef: {name: retrial-server}
          env:
            - {name: RETRIAL_LISTEN, value: ":8080"}
            - {name: RETRIAL_METRICS_LISTEN, value: ":9464"}
            - {name: RETRIAL_PRIVATE_KEY_FILE, value: /etc/retrial/app.pem}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: retrial-redis, key: password}
            - {name: RETRIAL_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@retrial-redis:6379/0"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            # GitHub does not retry, so the server stays up until the Service has stopped sending to it.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: key, mountPath: /etc/retrial, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: key
          secret: {secretName: retrial-app-key}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
# Point your Ingress here. The metrics port is left out on purpose.
apiVersion: v1
kind: Service
metadata:
  name: retrial-server
spec:
  selector: {app: retrial-server}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: retrial-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: retrial-server}
