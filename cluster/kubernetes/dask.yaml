# A Dask cluster that speaks only TLS, and only to bigsub's own pods.
apiVersion: v1
kind: Service
metadata:
  name: bigsub-scheduler
spec:
  selector: {app: bigsub, role: scheduler}
  ports:
    - {name: tls, port: 8786}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: bigsub
spec:
  podSelector:
    matchLabels: {app: bigsub}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: bigsub}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bigsub-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: bigsub, role: scheduler}
  template:
    metadata:
      labels: {app: bigsub, role: scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: scheduler
          image: bigsub:0.2.0
          command: [with-tls, /tls, scheduler, --port, "8786"]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: bigsub-tls, defaultMode: 288}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bigsub-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: bigsub, role: worker}
  template:
    metadata:
      labels: {app: bigsub, role: worker}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: bigsub:0.2.0
          command: [with-tls, /tls, worker, "tls://bigsub-scheduler:8786"]
          args: [--nthreads, "4", --memory-limit, 2GiB]
          envFrom:
            - secretRef: {name: bigsub-s3}
          resources:
            requests: {cpu: "4", memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: bigsub-tls, defaultMode: 288}
