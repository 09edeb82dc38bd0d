# Scales the Deployment `worker` on the backlog of `jobs`, with KEDA's own SQS scaler.
# The Secret `worker` holds an access key with any right on that queue.
# KEDA's operator must trust the cluster's ca.crt: mount it there under /custom/ca.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: { name: quorumq }
spec:
  secretTargetRef:
    - { parameter: awsAccessKeyID, name: worker, key: AWS_ACCESS_KEY_ID }
    - { parameter: awsSecretAccessKey, name: worker, key: AWS_SECRET_ACCESS_KEY }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: worker }
spec:
  scaleTargetRef: { name: worker }
  maxReplicaCount: 20
  triggers:
    - type: aws-sqs-queue
      authenticationRef: { name: quorumq }
      metadata:
        # KEDA runs in a namespace of its own, so the name includes ours.
        awsEndpoint: https://quorumq.default.svc:9324
        queueURL: https://quorumq.default.svc:9324/000000000000/jobs
        awsRegion: us-east-1
        queueLength: "50" # messages for each replica
