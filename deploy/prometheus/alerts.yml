# Each cluster needs a `job` of its own. Every node reports every queue, hence the `max`.
groups:
  - name: quorumq
    rules:
      - alert: QuorumqNodeDown
        expr: up{job="quorumq"} == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot be scraped." }
      - alert: QuorumqNoLeader
        expr: max by (job) (up{job="quorumq"})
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
        annotations: { summary: "Sends are refused because a disk is nearly full." }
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
