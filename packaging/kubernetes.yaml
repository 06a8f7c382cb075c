# docs/containers.md says what to change here, and which parts have been run.
apiVersion: v1
kind: Namespace
metadata:
  name: fjbpf
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Metrics name the classes of every JVM on a node. This keeps them to one namespace, once --listen is opened.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fjbpf
  namespace: fjbpf
spec:
  podSelector: {}
  policyTypes:
    - Ingress
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9464
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fjbpf
  namespace: fjbpf
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fjbpf
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fjbpf
      annotations:
        prometheus.io/scrape: "false"
        prometheus.io/port: "9464"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        # That of the image, which may also be arm64.
        kubernetes.io/arch: amd64
      containers:
        - name: fjbpf
          image: fjbpf
          imagePullPolicy: IfNotPresent
          args:
            - serve
            # Closed to other pods, since not every network enforces policies. To open it: [$(POD_IP)]:9464
            - --listen=127.0.0.1:9464
            - --dir=/var/lib/fjbpf
            - --otlp=http://otel-collector.monitoring:4318
            - --otlp-attribute=host.name=$(NODE_NAME)
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9464
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: recordings
              mountPath: /var/lib/fjbpf
      volumes:
        - name: recordings
          hostPath:
            path: /var/lib/fjbpf
            type: DirectoryOrCreate
