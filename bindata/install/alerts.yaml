# Only the leader reports. Each rule looks back a minute, so that a change of leader does not restart its clock.
# docs/monitoring.md has a runbook entry for each alert.
groups:
- name: planeguard
  rules:
  - alert: PlaneGuardMemberUnprotected
    expr: >-
      max by (guard, node) (max_over_time(planeguard_guard_member_guarded[1m]) + max_over_time(planeguard_guard_member_cordoned[1m])) == 0
      unless on (guard, node) max_over_time(planeguard_guard_lock_age_seconds[1m])
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: 'Node {{ $labels.node }} has no running pod of guard {{ $labels.guard }}, so nothing would stop its drain.'
  - alert: PlaneGuardBudgetClosed
    expr: max by (guard) (max_over_time(planeguard_guard_budget_open[1m])) == 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: 'Guard {{ $labels.guard }} has had no member to spare for an hour.'
  - alert: PlaneGuardLockHeldTooLong
    expr: max by (guard, node, owner) (max_over_time(planeguard_guard_lock_age_seconds[1m])) > 3600
    labels: {severity: warning}
    annotations:
      summary: '{{ $labels.owner }} has held the maintenance lock of {{ $labels.node }} for {{ $value | humanizeDuration }}. Run planeguard maintenance list.'
  - alert: PlaneGuardEtcdNearlyFull
    expr: >-
      max by (guard, node) (max_over_time(planeguard_etcd_database_size_bytes[1m]) / max_over_time(planeguard_etcd_database_quota_bytes[1m])) >= 0.8
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: 'The database of etcd on {{ $labels.node }} fills {{ $value | humanizePercentage }} of its quota. Run planeguard etcd defrag on a member.'
  - alert: PlaneGuardCertificateExpiring
    expr: >-
      min by (guard, node, certificate) (min_over_time(planeguard_certificate_expiry_timestamp_seconds{awaits_restart="false"}[1m])) - time() <= 30 * 86400
    labels: {severity: warning}
    annotations:
      summary: 'The certificate {{ $labels.certificate }} on {{ $labels.node }} has {{ $value | humanizeDuration }} left. planeguard status says how to renew it.'
  - alert: PlaneGuardRestartNeeded
    expr: >-
      min by (guard, node, certificate) (min_over_time(planeguard_certificate_expiry_timestamp_seconds{awaits_restart="true"}[1m])) - time() <= 30 * 86400
    labels: {severity: warning}
    annotations:
      summary: '{{ $labels.certificate }} on {{ $labels.node }} still runs with certificates that have {{ $value | humanizeDuration }} left. Restart it under planeguard maintenance run.'
  - alert: PlaneGuardAddressWithoutHolder
    expr: max by (pool, address) (max_over_time(planeguard_vip_address_held[1m])) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: 'No node serves {{ $labels.address }} of pool {{ $labels.pool }}.'
  - alert: PlaneGuardAddressConflict
    expr: min by (pool) (min_over_time(planeguard_vip_pool_conflict[1m])) == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: 'An address of pool {{ $labels.pool }} is on two machines, or another router uses its ID.'
  - alert: PlaneGuardServiceAddressWithoutHolder
    expr: >-
      max by (pool) (max_over_time(planeguard_vip_pool_available[1m])) == 0
      and on (pool) max_over_time(planeguard_vip_service_addresses_assigned[1m]) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: 'Pool {{ $labels.pool }} has given addresses to Services, and no node serves some address of it.'
  - alert: PlaneGuardServicePending
    expr: min by (pool) (min_over_time(planeguard_vip_services_pending[1m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: 'A Service lacks the address that it asks pool {{ $labels.pool }} for. Run planeguard status.'
  - alert: PlaneGuardCleanupBlocked
    expr: >-
      min by (guest) (min_over_time(planeguard_guest_cleanup_blocked[1m])) == 1
      or max by (job) (min_over_time(planeguard_node_cleanup_nodes{held_back="true", reason!~"DryRun|OptedOut"}[1m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: 'Node cleanup for {{ or $labels.guest $labels.job }} is blocked from deleting a Node that may be dead.'
  - alert: PlaneGuardGuestUnreachable
    expr: max by (guest) (max_over_time(planeguard_guest_reachable[1m])) == 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: 'Guest {{ $labels.guest }} cannot be reached, so none of its Nodes is cleaned up.'
  - alert: PlaneGuardDegraded
    expr: min(min_over_time(planeguard_degraded[1m])) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: 'The planeguard operator reports a lasting fault. Run planeguard status.'
  - alert: PlaneGuardNoLeader
    expr: absent(planeguard_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: 'No planeguard operator is leading, or none can be scraped. The other alerts cannot fire.'
