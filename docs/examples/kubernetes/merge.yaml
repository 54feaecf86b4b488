# This gives the verdict of the run in shards.yaml. Start it when that Job has ended, whether or not it failed.
apiVersion: batch/v1
kind: Job
metadata:
  name: conform-merge
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: merge
          image: golang:1.26
          command:
            - sh
            - -ec
            - |
              go install github.com/doorbell/doorbell/cmd/doorbell@main
              /tmp/bin/doorbell conform merge --junit /reports/conform.xml /reports/shard*.json
          env:
            - {name: HOME, value: /tmp}
            - {name: GOPATH, value: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: reports, mountPath: /reports}
      volumes:
        - name: reports
          persistentVolumeClaim: {claimName: conform-reports}
