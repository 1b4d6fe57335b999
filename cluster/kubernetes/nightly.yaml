apiVersion: v1
kind: ConfigMap
metadata:
  name: bigsub-job
data:
  job.toml: |
    sources = ["s3://faces/incoming"]
    store = "s3://faces/store"
    model = "s3://faces/model"
    test = "s3://faces/held-out"
    metrics = "/tmp/metrics.json"

    [ingest]
    size = "112x92"

    [gate]
    max_drop = 0.02

    [compute]
    scheduler = "tls://bigsub-scheduler:8786"
    memory = "2GiB"
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: bigsub-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # A second try would find nothing new, and hide that the gate failed.
          - action: FailJob
            onExitCodes: {operator: In, values: [3]}
          # Stopped at a checkpoint.
          - action: Ignore
            onExitCodes: {operator: In, values: [75]}
      template:
        metadata:
          labels: {app: bigsub, role: job}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: run
              image: bigsub:0.2.0
              command: [with-tls, /tls, bigsub, run, /job/job.toml, --json]
              envFrom:
                - secretRef: {name: bigsub-s3}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: tls, mountPath: /tls, readOnly: true}
                - {name: job, mountPath: /job, readOnly: true}
          volumes:
            - name: tls
              secret: {secretName: bigsub-tls, defaultMode: 288}
            - name: job
              configMap: {name: bigsub-job}
