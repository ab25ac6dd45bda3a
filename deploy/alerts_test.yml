rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: an agent that stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="trailhook", instance="a:9400"}', values: 1 1 0 1 0 0 0 }
    alert_rule_test:
      - { eval_time: 3m, alertname: TrailhookDown }
      - eval_time: 6m
        alertname: TrailhookDown
        exp_alerts:
          - exp_labels: { severity: critical, job: trailhook, instance: "a:9400" }
            exp_annotations: { summary: "Trailhook on a:9400 does not answer. Run trailhook status there." }
  - name: an abend, and its end
    interval: 1m
    input_series:
      - { series: 'trailhook_group_state{group="rep", state="abended"}', values: 0 1 0 }
      - { series: 'trailhook_group_state{group="rep", state="running"}', values: 1 0 1 }
    alert_rule_test:
      - { eval_time: 0m, alertname: TrailhookAbended }
      - eval_time: 1m
        alertname: TrailhookAbended
        exp_alerts:
          - exp_labels: { severity: critical, group: rep, state: abended }
            exp_annotations: { summary: rep has abended. trailhook status gives the cause and the cure. }
      - { eval_time: 2m, alertname: TrailhookAbended }
  - name: lag is judged by each group's own threshold
    interval: 1m
    input_series:
      - { series: 'trailhook_lag_seconds{group="rep"}', values: 0+60x10 }
      - { series: 'trailhook_lag_critical_seconds{group="rep"}', values: 300x10 }
      - { series: 'trailhook_lag_seconds{group="deferred"}', values: 3600x10 }
      - { series: 'trailhook_lag_critical_seconds{group="deferred"}', values: 3900x10 }
    alert_rule_test:
      - { eval_time: 7m, alertname: TrailhookLagging }
      - eval_time: 10m
        alertname: TrailhookLagging
        exp_alerts:
          - exp_labels: { severity: warning, group: rep }
            exp_annotations: { summary: rep is 10m 0s behind. }
  - name: a slot that grows, and one that drains
    interval: 1m
    input_series:
      - { series: 'trailhook_source_log_held_bytes{group="ext"}', values: 0+1073741824x20 }
      - { series: 'trailhook_source_log_held_bytes{group="draining"}', values: 90000000000-1000000000x20 }
    alert_rule_test:
      - { eval_time: 10m, alertname: TrailhookSourceLogGrowing }
      - eval_time: 20m
        alertname: TrailhookSourceLogGrowing
        exp_alerts:
          - exp_labels: { severity: critical, group: ext }
            exp_annotations: { summary: "The source holds 20GiB of log for ext, and that is growing." }
  - name: discards, also those from before the first scrape
    interval: 1m
    input_series:
      - { series: 'trailhook_discards_total{group="late"}', values: 0x20 1x30 }
      - { series: 'trailhook_discards_total{group="early"}', values: 2x50 }
    alert_rule_test:
      - eval_time: 5m
        alertname: TrailhookDiscards
        exp_alerts:
          - exp_labels: { severity: warning, group: early }
            exp_annotations: { summary: early has discarded changes. Run trailhook discards list. }
      - eval_time: 25m
        alertname: TrailhookDiscards
        exp_alerts:
          - exp_labels: { severity: warning, group: late }
            exp_annotations: { summary: late has discarded changes. Run trailhook discards list. }
      - { eval_time: 45m, alertname: TrailhookDiscards }
  - name: a disk that is low, one that is filling, and one that is neither
    interval: 1m
    input_series:
      - { series: 'trailhook_disk_free_bytes{group="low"}', values: 2000x20 }
      - { series: 'trailhook_disk_free_bytes{group="filling"}', values: 100000-1000x20 }
      - { series: 'trailhook_disk_free_bytes{group="roomy"}', values: 100000-1x20 }
      - { series: 'trailhook_disk_reserve_bytes{group="low"}', values: 1000x20 }
      - { series: 'trailhook_disk_reserve_bytes{group="filling"}', values: 1000x20 }
      - { series: 'trailhook_disk_reserve_bytes{group="roomy"}', values: 1000x20 }
    alert_rule_test:
      - eval_time: 20m
        alertname: TrailhookDiskLow
        exp_alerts:
          - exp_labels: { severity: warning, group: low }
            exp_annotations: { summary: "The disk of low's trail is nearly full, or will be within four hours." }
          - exp_labels: { severity: warning, group: filling }
            exp_annotations: { summary: "The disk of filling's trail is nearly full, or will be within four hours." }
