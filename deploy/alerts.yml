# Prometheus rules. docs/runbook.md has a section for each. The agents' scrape job must be called trailhook.
groups:
  - name: trailhook
    rules:
      - alert: TrailhookDown
        expr: up{job="trailhook"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Trailhook on {{ $labels.instance }} does not answer. Run trailhook status there."
      - alert: TrailhookAbended
        expr: trailhook_group_state{state="abended"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.group }} has abended. trailhook status gives the cause and the cure."
      - alert: TrailhookLagging
        expr: trailhook_lag_seconds > trailhook_lag_critical_seconds
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} is {{ $value | humanizeDuration }} behind."
      - alert: TrailhookSourceLogGrowing
        expr: trailhook_source_log_held_bytes > 2 ^ 32 and delta(trailhook_source_log_held_bytes[15m]) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The source holds {{ $value | humanize1024 }}B of log for {{ $labels.group }}, and that is growing."
      - alert: TrailhookDiscards
        expr: increase(trailhook_discards_total[15m]) > 0 or (trailhook_discards_total > 0 unless trailhook_discards_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} has discarded changes. Run trailhook discards list."
      - alert: TrailhookDiskLow
        expr: trailhook_disk_free_bytes < 3 * trailhook_disk_reserve_bytes or predict_linear(trailhook_disk_free_bytes[1h], 4 * 3600) < trailhook_disk_reserve_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.group }}'s trail is nearly full, or will be within four hours."
