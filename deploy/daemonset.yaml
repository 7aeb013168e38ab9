# Set the image and the back end's URL, then: kubectl apply -f deploy/daemonset.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: profiler
  labels:
    # The lower levels forbid hostPID and these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profiler-agent
  namespace: profiler
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: profiler-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: profiler-agent
    spec:
      # The agent sees only the processes of its own pid namespace.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example.com/profiler:0.1.0
          args:
            - agent
            - --pyroscope=http://pyroscope.pyroscope.svc:4040
            - --host-name=$(NODE_NAME)
            - --metrics=:9464
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: PROFILER_TOKEN
              valueFrom:
                secretKeyRef:
                  name: profiler-agent
                  key: token
                  optional: true
          ports:
            - name: metrics
              containerPort: 9464
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 1Gi
          securityContext:
            # Kubernetes gives added capabilities to root alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Add SYS_ADMIN where kernel.perf_event_paranoid is 3 or more, as on Debian (3) and
              # Ubuntu (4), and then remove allowPrivilegeEscalation, which Kubernetes refuses
              # beside it. IPC_LOCK is for perf's rings, whose allowance all of root's processes share.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, IPC_LOCK]
            # CRI-O's default profile denies perf_event_open without SYS_ADMIN. On containerd, or
            # with SYS_ADMIN, RuntimeDefault works too.
            seccompProfile:
              type: Unconfined
            # The default AppArmor and SELinux policies hide the host's processes' maps.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
