# Three nodes, at https://quorumq:9324. First make the Secret and set the image: see ../README.md.
apiVersion: v1
kind: Service
metadata: { name: quorumq }
spec:
  selector: { app: quorumq }
  ports: [{ name: sqs, port: 9324 }]
---
apiVersion: v1
kind: Service
metadata: { name: quorumq-peers }
spec:
  clusterIP: None
  publishNotReadyAddresses: true # no pod is ready until all have found each other
  selector: { app: quorumq }
  ports: [{ name: peers, port: 9325 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: quorumq }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: quorumq } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: quorumq }
spec:
  serviceName: quorumq-peers
  replicas: 3
  podManagementPolicy: Parallel # in order, the first pod would wait for the others for ever
  selector: { matchLabels: { app: quorumq } }
  template:
    metadata: { labels: { app: quorumq } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set QUORUMQ_PORT, which is one of our variables
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: { matchLabels: { app: quorumq } }
      containers:
        - name: quorumq
          image: quorumq:0.3.0.dev0
          args: [serve, --config, /etc/quorumq/quorumq.toml, --log-format, json]
          env: # all pods share one file, and these take precedence over it
            - name: QUORUMQ_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            # By default it follows the CPU limit, and there is none. Raise it with the requests.
            - { name: QUORUMQ_FRONTS, value: "0" }
            - name: QUORUMQ_CLUSTER
              value: >-
                quorumq-0=quorumq-0.quorumq-peers:9325,
                quorumq-1=quorumq-1.quorumq-peers:9325,
                quorumq-2=quorumq-2.quorumq-peers:9325
          ports:
            - { name: sqs, containerPort: 9324 }
            - { name: peers, containerPort: 9325 }
          startupProbe: # a large backlog takes a while to load
            httpGet: { path: /healthz, port: sqs, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: sqs, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: sqs, scheme: HTTPS }
            periodSeconds: 2
          lifecycle: # the Service must forget the pod before its port closes
            preStop: { exec: { command: [sleep, "5"] } }
          resources: { requests: { cpu: "1", memory: 512Mi } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/quorumq }
            - { name: config, mountPath: /etc/quorumq, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, secret: { secretName: quorumq-config, defaultMode: 0440 } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 20Gi } }
