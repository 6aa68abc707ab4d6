# Prometheus alert rules for "shmq-stat --prometheus". Fit the limits to your own jobs.
groups:
  - name: shmq
    rules:
      # The collector serves its last file for ever, so without these the other rules could go blind.
      - alert: ShmqMetricsStale
        expr: time() - shmq_collected_timestamp_seconds > 120
        labels: {severity: critical}
        annotations:
          summary: "shmq's metrics on {{ $labels.instance }} are {{ $value | humanizeDuration }} old"
      - alert: ShmqMetricsAbsent
        expr: >
          absent(shmq_collected_timestamp_seconds)
          or (last_over_time(shmq_collected_timestamp_seconds[1h])
              unless shmq_collected_timestamp_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "shmq's metrics are not coming from {{ or $labels.instance \"any machine\" }}"
      # For a channel that the service does not expect by name. It fires for an hour.
      - alert: ShmqChannelVanished
        expr: >
          last_over_time(shmq_temporary[1h]) == 0
          unless shmq_up
          unless ignoring(state) last_over_time(shmq_state{state="done"}[1h]) == 1
          and ignoring(channel) shmq_collected_timestamp_seconds
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} has gone, and was not seen to end"
      - alert: ShmqChannelBroken
        expr: shmq_up == 0 or shmq_state{state="failed"} == 1 or shmq_damaged_slots > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.channel }} is missing, unreadable, failed or damaged"
      - alert: ShmqNoReaders
        expr: shmq_queued_messages > 0 and ignoring(role) shmq_participants{role="reader"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.channel }} has messages and no reader"
      - alert: ShmqTrouble
        expr: shmq_troubled_participants > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A process on {{ $labels.channel }}, such as a bridge, cannot do its work"
      - alert: ShmqBackedUp
        expr: shmq_oldest_queued_seconds > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A message in {{ $labels.channel }} has waited {{ $value | humanizeDuration }}"
      - alert: ShmqReaderStuck
        expr: shmq_oldest_lease_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.channel }} has been held {{ $value | humanizeDuration }}"
      - alert: ShmqDeadLetters
        expr: shmq_dead_messages > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} has {{ $value }} dead letters"
      - alert: ShmqCrashes
        expr: increase(shmq_crashes_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A process on {{ $labels.channel }} crashed"
      - alert: ShmqDropping
        expr: increase(shmq_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} is full and dropping messages"
      - alert: ShmqStreamBroken
        expr: shmq_stream_up == 0 or shmq_stream_state{state="failed"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} is missing, unreadable or failed"
      - alert: ShmqStreamHeldBack
        expr: shmq_stream_holds_back == 1 and shmq_stream_has_reader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subscription }} has no reader, and holds {{ $labels.stream }} back"
