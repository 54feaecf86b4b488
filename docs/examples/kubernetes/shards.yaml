# A long conformance run, split over 16 pods. docs/conformance.md says how to use it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: conform-reports
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: conform-shards
spec:
  completionMode: Indexed
  completions: 16 # The same number stands in --shard.
  parallelism: 16
  activeDeadlineSeconds: 14400
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules:
      # A disagreement would only come again, and the other shards should still finish.
      - action: FailIndex
        onExitCodes: {containerName: conform, operator: In, values: [1]}
      # Bad flags are bad in every shard.
      - action: FailJob
        onExitCodes: {containerName: conform, operator: In, values: [2, 3]}
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: build
          image: golang:1.26
          # Name a commit in place of main. The merge refuses shards that were built from different ones.
          command: [go, install, github.com/doorbell/doorbell/cmd/doorbell@main]
          env:
            - {name: HOME, value: /scratch}
            - {name: GOPATH, value: /scratch}
          securityContext: &confined
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      containers:
        - name: conform
          image: golang:1.26
          command:
            - /scratch/bin/doorbell
            - conform
            - --device=nvsim:h100
            - --seed=1
            - --for=1h
            - --shard=$(JOB_COMPLETION_INDEX)/16
            - --report=/reports/shard$(JOB_COMPLETION_INDEX).json
            - --save=/reports/failures
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext: *confined
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            - {name: reports, mountPath: /reports}
      volumes:
        - name: scratch
          emptyDir: {}
        - name: reports
          persistentVolumeClaim: {claimName: conform-reports}
