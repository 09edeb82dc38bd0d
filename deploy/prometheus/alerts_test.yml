# promtool test rules alerts_test.yml
# In each test, job `faulty` has the fault and job `sound` does not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="faulty",instance="n1"}', values: 1 0x30 }
      - { series: 'up{job="faulty",instance="never-up"}', values: 0x30 }
      - { series: 'up{job="sound",instance="n1"}', values: 1x30 }
      - { series: 'up{job="quorumq-never-up",instance="n1"}', values: 0x30 }
      - { series: 'up{job="another-product",instance="n1"}', values: 0x30 }
      - { series: 'quorumq_ready{job="faulty",instance="n1"}', values: 1 stale }
      - { series: 'quorumq_ready{job="sound",instance="n1"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqNodeDown
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "n1 cannot be scraped." }
          - exp_labels: { severity: warning, job: faulty, instance: never-up }
            exp_annotations: { summary: "never-up cannot be scraped." }
          - exp_labels: { severity: warning, job: quorumq-never-up, instance: n1 }
            exp_annotations: { summary: "n1 cannot be scraped." }
  - interval: 1m
    input_series:
      - { series: 'up{job="faulty",instance="n1"}', values: 1x30 }
      - { series: 'up{job="sound",instance="n1"}', values: 1x30 }
      - { series: 'up{job="another-product",instance="n1"}', values: 1x30 }
      - { series: 'quorumq_ready{job="faulty",instance="n1"}', values: 0x30 }
      - { series: 'quorumq_ready{job="sound",instance="n1"}', values: 1x30 }
      - { series: 'quorumq_role{job="faulty",instance="n1",role="leader"}', values: 0x30 }
      - { series: 'quorumq_role{job="sound",instance="n1",role="leader"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqNoLeader
        exp_alerts:
          - exp_labels: { severity: critical, job: faulty }
            exp_annotations: { summary: "No node leads, so no request succeeds." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_ready{job="faulty",instance="n1"}', values: 0x30 }
      - { series: 'quorumq_ready{job="sound",instance="n1"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqNodeNotReady
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "n1 is not ready. Its log says why." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_damaged{job="faulty",instance="n1"}', values: 1x30 }
      - { series: 'quorumq_damaged{job="sound",instance="n1"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqNodeDamaged
        exp_alerts:
          - exp_labels: { severity: critical, job: faulty, instance: n1 }
            exp_annotations: { summary: "n1 has damaged files and cannot rebuild." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_set_aside_folders{job="faulty",instance="n1"}', values: 1x30 }
      - { series: 'quorumq_set_aside_folders{job="sound",instance="n1"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqFilesSetAside
        exp_alerts:
          - exp_labels: { severity: critical, job: faulty, instance: n1 }
            exp_annotations: { summary: "n1 has set files aside. Its log says why." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_replicas_differing{job="faulty",instance="n1"}', values: 1x30 }
      - { series: 'quorumq_replicas_differing{job="sound",instance="n1"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqReplicasDiffer
        exp_alerts:
          - exp_labels: { severity: critical, job: faulty, instance: n1 }
            exp_annotations: { summary: "The state of n1 differs from a peer's." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_settings_differing{job="faulty",instance="n1"}', values: 1x30 }
      - { series: 'quorumq_settings_differing{job="sound",instance="n1"}', values: 0x20 1x4 0x5 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqSettingsDiffer
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "The settings of n1 differ from a peer's." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_members_connected{job="faulty",instance="n1"}', values: 2x30 }
      - { series: 'quorumq_members_connected{job="sound",instance="n1"}', values: 3x30 }
      - { series: 'quorumq_members{job="faulty",instance="n1"}', values: 3x30 }
      - { series: 'quorumq_members{job="sound",instance="n1"}', values: 3x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqMemberUnreachable
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "n1 cannot reach every member." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_disk_free_bytes{job="faulty",instance="n1"}', values: 1000000000x30 }
      - { series: 'quorumq_disk_free_bytes{job="sound",instance="n1"}', values: 9000000000x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqDiskLow
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "n1 has under 2 GiB free." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_sends_refused{job="faulty",instance="n1"}', values: 1x30 }
      - { series: 'quorumq_sends_refused{job="sound",instance="n1"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqSendsRefused
        exp_alerts:
          - exp_labels: { severity: critical, job: faulty }
            exp_annotations: { summary: "Sends are refused because a disk or memory is nearly full." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_queue_sends_refused{job="faulty",instance="n1",queue="jobs"}', values: _x22 1 stale }
      - { series: 'quorumq_queue_sends_refused{job="sound",instance="n1",queue="jobs"}', values: 1 stale }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqQueueRefused
        exp_alerts:
          - exp_labels: { severity: critical, job: faulty, queue: jobs }
            exp_annotations: { summary: "jobs is filling a disk or memory, so sends to it are refused." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_state_memory_bytes{job="faulty",instance="n1"}', values: 81x30 }
      - { series: 'quorumq_state_memory_bytes{job="sound",instance="n1"}', values: 79x30 }
      - { series: 'quorumq_state_memory_max_bytes{job="faulty",instance="n1"}', values: 100x30 }
      - { series: 'quorumq_state_memory_max_bytes{job="sound",instance="n1"}', values: 100x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqMemoryLow
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "The backlog needs over 80% of the memory that n1 has for it." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_false_alarms_total{job="faulty",instance="n1"}', values: 0x10 1x19 }
      - { series: 'quorumq_false_alarms_total{job="sound",instance="n1"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqFalseAlarm
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "A check on n1 was wrong. Its data is sound." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_elections_total{job="faulty",instance="n1"}', values: 0+2x30 }
      - { series: 'quorumq_elections_total{job="sound",instance="n1"}', values: 7x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqFrequentElections
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty }
            exp_annotations: { summary: "The leader keeps changing. Check the network and the disks." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_follower_lag_entries{job="faulty",instance="n1"}', values: 50000x30 }
      - { series: 'quorumq_follower_lag_entries{job="sound",instance="n1"}', values: 2x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqFollowerBehind
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "A follower of n1 is far behind." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_fsync_seconds_sum{job="faulty",instance="n1"}', values: 0+10x30 }
      - { series: 'quorumq_fsync_seconds_sum{job="sound",instance="n1"}', values: 0+0.1x30 }
      - { series: 'quorumq_fsync_seconds_count{job="faulty",instance="n1"}', values: 0+100x30 }
      - { series: 'quorumq_fsync_seconds_count{job="sound",instance="n1"}', values: 0+100x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqSlowDisk
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "n1 takes over 50 ms to sync its log." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_certificate_expiring{job="faulty",instance="n1"}', values: 1x30 }
      - { series: 'quorumq_certificate_expiring{job="sound",instance="n1"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, instance: n1 }
            exp_annotations: { summary: "A certificate that n1 serves expires soon." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_queue_expired_total{job="faulty",instance="n1",queue="jobs"}', values: 0x20 1x10 }
      - { series: 'quorumq_queue_expired_total{job="sound",instance="n1",queue="jobs"}', values: 4x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqMessagesExpired
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, queue: jobs }
            exp_annotations: { summary: "Retention is dropping messages of jobs." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_topic_undeliverable_total{job="faulty",instance="n1",topic="t"}', values: 0x20 1x10 }
      - { series: 'quorumq_topic_undeliverable_total{job="sound",instance="n1",topic="t"}', values: 4x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqUndeliverable
        exp_alerts:
          - exp_labels: { severity: critical, job: faulty, topic: t }
            exp_annotations: { summary: "Copies of messages in t are being dropped." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_queue_oldest_message_age_seconds{job="faulty",instance="n1",queue="jobs"}', values: 4000x30 }
      - { series: 'quorumq_queue_oldest_message_age_seconds{job="sound",instance="n1",queue="jobs"}', values: 5x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqOldMessages
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, queue: jobs }
            exp_annotations: { summary: "A message has been in jobs for over an hour." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_queue_dead_lettered_total{job="faulty",instance="n1",queue="jobs"}', values: 0+1x30 }
      - { series: 'quorumq_queue_dead_lettered_total{job="sound",instance="n1",queue="jobs"}', values: 4x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, queue: jobs }
            exp_annotations: { summary: "Messages of jobs are being dead-lettered." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_queue_limit_used_ratio{job="faulty",instance="n1",queue="jobs"}', values: 1x30 }
      - { series: 'quorumq_queue_limit_used_ratio{job="sound",instance="n1",queue="jobs"}', values: 0.5x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqQueueNearLimit
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, queue: jobs }
            exp_annotations: { summary: "jobs is at over 90% of its limit." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_queue_over_limit_total{job="faulty",instance="n1",queue="jobs"}', values: 0+1x30 }
      - { series: 'quorumq_queue_over_limit_total{job="sound",instance="n1",queue="jobs"}', values: 4x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: QuorumqCopiesOverLimit
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, queue: jobs }
            exp_annotations: { summary: "A topic is filling jobs beyond its limit." }
  - interval: 1m
    input_series:
      - { series: 'quorumq_queue_paused{job="faulty",instance="n1",queue="jobs"}', values: 1x70 }
      - { series: 'quorumq_queue_paused{job="sound",instance="n1",queue="jobs"}', values: _x40 1x30 }
    alert_rule_test:
      - eval_time: 65m
        alertname: QuorumqQueuePaused
        exp_alerts:
          - exp_labels: { severity: warning, job: faulty, queue: jobs }
            exp_annotations: { summary: "jobs has been paused for over an hour." }
