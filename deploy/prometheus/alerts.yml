# Each cluster needs a `job` of its own, of any name. Every node reports every queue, hence the `max`.
groups:
  - name: quorumq
    rules:
      # A node that is down has only `up`, so a job is known by what it has served lately. Its name
      # helps only with a cluster that has never been scraped, or not for a week.
      - record: quorumq:up
        expr: up and on (job) (last_over_time(quorumq_ready[7d]) or up{job=~".*quorumq.*"})
      - alert: QuorumqNodeDown
        expr: quorumq:up == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot be scraped." }
      - alert: QuorumqNoLeader
        expr: max by (job) (quorumq:up)
          unless on (job) (quorumq_role{role="leader"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "No node leads, so no request succeeds." }
      - alert: QuorumqNodeNotReady
        expr: quorumq_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is not ready. Its log says why." }
      - alert: QuorumqNodeDamaged
        expr: quorumq_damaged == 1
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} has damaged files and cannot rebuild." }
      - alert: QuorumqFilesSetAside
        expr: quorumq_set_aside_folders > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} has set files aside. Its log says why." }
      - alert: QuorumqReplicasDiffer
        expr: quorumq_replicas_differing > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The state of {{ $labels.instance }} differs from a peer's." }
      - alert: QuorumqSettingsDiffer
        expr: quorumq_settings_differing > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The settings of {{ $labels.instance }} differ from a peer's." }
      - alert: QuorumqMemberUnreachable
        expr: quorumq_members_connected < quorumq_members
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot reach every member." }
      - alert: QuorumqDiskLow
        expr: quorumq_disk_free_bytes < 2 * 1024 ^ 3
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} has under 2 GiB free." }
      - alert: QuorumqSendsRefused
        expr: max by (job) (quorumq_sends_refused) == 1
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "Sends are refused because a disk or memory is nearly full." }
      - alert: QuorumqQueueRefused
        expr: max by (job, queue, topic) (max_over_time(quorumq_queue_sends_refused[5m])
          or max_over_time(quorumq_topic_sends_refused[5m])) == 1
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.queue }}{{ $labels.topic }} is filling a disk or memory, so sends to it are refused." }
      - alert: QuorumqMemoryLow
        expr: quorumq_state_memory_bytes > 0.8 * quorumq_state_memory_max_bytes
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The backlog needs over 80% of the memory that {{ $labels.instance }} has for it." }
      - alert: QuorumqFalseAlarm
        expr: increase(quorumq_false_alarms_total[1h]) > 0
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "A check on {{ $labels.instance }} was wrong. Its data is sound." }
      - alert: QuorumqFrequentElections
        expr: max by (job) (increase(quorumq_elections_total[15m])) > 10
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "The leader keeps changing. Check the network and the disks." }
      - alert: QuorumqFollowerBehind
        expr: quorumq_follower_lag_entries > 10000
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "A follower of {{ $labels.instance }} is far behind." }
      - alert: QuorumqSlowDisk
        expr: rate(quorumq_fsync_seconds_sum[5m]) / rate(quorumq_fsync_seconds_count[5m]) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} takes over 50 ms to sync its log." }
      - alert: QuorumqCertificateExpiring
        expr: quorumq_certificate_expiring == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A certificate that {{ $labels.instance }} serves expires soon." }
      - alert: QuorumqMessagesExpired
        expr: max by (job, queue) (increase(quorumq_queue_expired_total[15m])) > 0
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "Retention is dropping messages of {{ $labels.queue }}." }
      - alert: QuorumqUndeliverable
        expr: max by (job, topic) (increase(quorumq_topic_undeliverable_total[15m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "Copies of messages in {{ $labels.topic }} are being dropped." }
      - alert: QuorumqOldMessages
        expr: max by (job, queue) (quorumq_queue_oldest_message_age_seconds) > 3600
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "A message has been in {{ $labels.queue }} for over an hour." }
      - alert: QuorumqDeadLetters
        expr: max by (job, queue) (increase(quorumq_queue_dead_lettered_total[15m])) > 0
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "Messages of {{ $labels.queue }} are being dead-lettered." }
      - alert: QuorumqQueueNearLimit
        expr: max by (job, queue) (quorumq_queue_limit_used_ratio) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.queue }} is at over 90% of its limit." }
      - alert: QuorumqCopiesOverLimit
        expr: max by (job, queue) (increase(quorumq_queue_over_limit_total[15m])) > 0
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "A topic is filling {{ $labels.queue }} beyond its limit." }
      - alert: QuorumqQueuePaused
        expr: max by (job, queue) (quorumq_queue_paused) == 1
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.queue }} has been paused for over an hour." }
