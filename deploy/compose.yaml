# Three nodes behind HAProxy, at http://127.0.0.1:9324. First put the secrets in .env: see README.md.
name: quorumq

x-environment: &environment
  QUORUMQ_CLUSTER: n1=n1:9325,n2=n2:9325,n3=n3:9325
  QUORUMQ_FRONTS: "0" # by default, each of the three would take all of the host's cores for its own
  QUORUMQ_CLUSTER_SECRET: ${QUORUMQ_CLUSTER_SECRET:?make one with openssl rand -hex 32}
  QUORUMQ_PREVIOUS_CLUSTER_SECRET: ${QUORUMQ_PREVIOUS_CLUSTER_SECRET:-}
  QUORUMQ_ACCESS_KEY_ID: admin
  QUORUMQ_SECRET_ACCESS_KEY: ${QUORUMQ_SECRET_ACCESS_KEY:?make one with openssl rand -hex 20}

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  n1:
    <<: *node
    environment: { <<: *environment, QUORUMQ_NAME: n1 }
    volumes: ["n1:/var/lib/quorumq"]
  n2:
    <<: *node
    environment: { <<: *environment, QUORUMQ_NAME: n2 }
    volumes: ["n2:/var/lib/quorumq"]
  n3:
    <<: *node
    environment: { <<: *environment, QUORUMQ_NAME: n3 }
    volumes: ["n3:/var/lib/quorumq"]
  balancer:
    image: haproxy:3.0
    restart: unless-stopped
    depends_on: [n1, n2, n3]
    environment: { NODE_1: "n1:9324", NODE_2: "n2:9324", NODE_3: "n3:9324" }
    ports: ["127.0.0.1:9324:9324"]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

volumes: { n1: {}, n2: {}, n3: {} }
