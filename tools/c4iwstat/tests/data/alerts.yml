# SPDX-License-Identifier: GPL-2.0
#
# For "promtool test rules": every alert fires for adapter "bad", and none for "good".
rule_files:
  - ../../prometheus/iw_cxgb4.rules.yml

tests:
  - interval: 1m
    input_series:
      - { series: 'iw_cxgb4_up{adapter="good"}', values: 1x20 }
      - { series: 'iw_cxgb4_up{adapter="bad"}', values: 0x20 }
      - { series: 'iw_cxgb4_port_link{adapter="good",port="1",interface="a"}', values: 1x20 }
      - { series: 'iw_cxgb4_port_enabled{adapter="good",port="1",interface="a"}', values: 1x20 }
      - { series: 'iw_cxgb4_port_link{adapter="good",port="2",interface="b"}', values: 0x20 }
      - { series: 'iw_cxgb4_port_enabled{adapter="good",port="2",interface="b"}', values: 0x20 }
      - { series: 'iw_cxgb4_port_link{adapter="bad",port="1",interface="c"}', values: 0x20 }
      - { series: 'iw_cxgb4_port_enabled{adapter="bad",port="1",interface="c"}', values: 1x20 }
      - { series: 'iw_cxgb4_pool_refusals_total{adapter="good",pool="qid"}', values: 0x5 3x14 }
      - { series: 'iw_cxgb4_pool_refusals_total{adapter="good",pool="ocqpmem"}', values: 0+1x20 }
      - { series: 'iw_cxgb4_pool_refusals_total{adapter="bad",pool="stid"}', values: 0x18 1x1 }
      - { series: 'iw_cxgb4_fallback{adapter="good"}', values: 0x17 1x2 }
      - { series: 'iw_cxgb4_fallback{adapter="bad"}', values: 1x20 }
      - { series: 'iw_cxgb4_unstopped_qps{adapter="good"}', values: 1x10 0x9 }
      - { series: 'iw_cxgb4_unstopped_qps{adapter="bad"}', values: 0x19 1 }
      - { series: 'iw_cxgb4_unanswered_requests_total{adapter="good"}', values: 3x20 }
      - { series: 'iw_cxgb4_unanswered_requests_total{adapter="bad"}', values: 0x15 1x4 }
      - { series: 'iw_cxgb4_quarantined_objects{adapter="good"}', values: 0x18 1x1 }
      - { series: 'iw_cxgb4_quarantined_objects{adapter="bad"}', values: 1x20 }
      - { series: 'iw_cxgb4_pool_size{adapter="good",pool="srqs"}', values: 0x20 }
      - { series: 'iw_cxgb4_pool_used{adapter="good",pool="srqs"}', values: 0x20 }
      - { series: 'iw_cxgb4_pool_size{adapter="good",pool="ocqpmem"}', values: 8x20 }
      - { series: 'iw_cxgb4_pool_used{adapter="good",pool="ocqpmem"}', values: 8x20 }
      - { series: 'iw_cxgb4_pool_size{adapter="bad",pool="qid"}', values: 100x20 }
      - { series: 'iw_cxgb4_pool_used{adapter="bad",pool="qid"}', values: 90x20 }
      - { series: 'iw_cxgb4_faults_total{adapter="good"}', values: 0+1x20 }
      - { series: 'iw_cxgb4_faults_total{adapter="bad"}', values: 0+5x20 }
      - { series: 'iw_cxgb4_read_errors{adapter="good"}', values: 0x20 }
      - { series: 'iw_cxgb4_read_errors{adapter="bad"}', values: 1x20 }
      - { series: 'node_textfile_mtime_seconds{adapter="good",file="/a/c4iwstat.prom"}', values: 0+60x20 }
      - { series: 'node_textfile_mtime_seconds{adapter="bad",file="/a/c4iwstat.prom"}', values: 0x20 }
    promql_expr_test:
      - expr: count by (adapter) (count by (adapter, alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples:
          - { labels: '{adapter="bad"}', value: 12 }
