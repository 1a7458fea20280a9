# SPDX-License-Identifier: GPL-2.0
#
# Example alerts on what "c4iwstat metrics" writes. Name this file in Prometheus's
# rule_files, and fit the thresholds to your hosts.
groups:
  - name: iw_cxgb4
    rules:
      - alert: IwCxgb4AdapterDead
        expr: iw_cxgb4_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.adapter }} serves no RDMA; "c4iwstat" says why'

      - alert: IwCxgb4Unstopped
        expr: iw_cxgb4_unstopped_qps > 0
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.adapter }} does not stop QPs; unbind cxgb4 from it and bind it again, or reboot'

      - alert: IwCxgb4NoLink
        expr: max without (port, interface) (iw_cxgb4_port_link) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.adapter }} has no port with a link'

      - alert: IwCxgb4PortWithoutLink
        expr: iw_cxgb4_port_link == 0 and iw_cxgb4_port_enabled == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.interface }} of {{ $labels.adapter }} is up, but has no link'

      - alert: IwCxgb4FellBackToC
        expr: iw_cxgb4_fallback == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.adapter }} has the C driver, though the Rust driver is installed; "c4iwstat check" says why'

      - alert: IwCxgb4Unanswered
        expr: increase(iw_cxgb4_unanswered_requests_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.adapter }} leaves requests unanswered'

      - alert: IwCxgb4Quarantine
        expr: iw_cxgb4_quarantined_objects > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.adapter }} does not let go of objects'

      # A send queue that finds no room on the chip is put in the host's memory.
      - alert: IwCxgb4PoolNearlyFull
        expr: iw_cxgb4_pool_used{pool!="ocqpmem"} / iw_cxgb4_pool_size >= 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.adapter }} has nearly used up its pool {{ $labels.pool }}'

      - alert: IwCxgb4Refusing
        expr: increase(iw_cxgb4_pool_refusals_total{pool!="ocqpmem"}[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.adapter }} refuses requests, for lack of room in its pool {{ $labels.pool }}'

      - alert: IwCxgb4ConnectionsFailing
        expr: increase(iw_cxgb4_faults_total[5m]) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Connections of {{ $labels.adapter }} fail; "c4iwstat failures" says why'

      - alert: IwCxgb4Unreadable
        expr: iw_cxgb4_read_errors > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'c4iwstat cannot read the driver; see "journalctl -u c4iwstat-metrics"'

      - alert: IwCxgb4MetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*c4iwstat.prom"} > 300
        labels:
          severity: warning
        annotations:
          summary: 'c4iwstat-metrics.timer has stopped writing'
