# Scrapes the pods of ../kubernetes. Merge it into your own configuration.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: fairshard
    scrape_interval: 15s
    # The dashboard's read-only token. Consumers need none.
    authorization:
      credentials_file: /etc/prometheus/secrets/fairshard/read-token
    dns_sd_configs:
      - names: [_http._tcp.fairshard-metrics.fairshard.svc.cluster.local]
    relabel_configs:
      - target_label: namespace
        replacement: fairshard
