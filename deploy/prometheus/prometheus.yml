# Put ca.crt and monitor.secret, from `quorumq init`, beside this file, and list your nodes.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: quorumq
    scheme: https
    tls_config: { ca_file: ca.crt }
    basic_auth: { username: prometheus, password_file: monitor.secret }
    static_configs:
      - targets: ["n1.example.com:9324", "n2.example.com:9324", "n3.example.com:9324"]
