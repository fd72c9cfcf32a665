# For promtool test rules.
rule_files: [rules.yaml]
tests:
- name: a member without a guard is unprotected, unless it is being drained or is locked
  interval: 1m
  input_series:
  - {series: 'planeguard_guard_member_guarded{guard="ns/g", node="m1"}', values: 0+0x20}
  - {series: 'planeguard_guard_member_cordoned{guard="ns/g", node="m1"}', values: 0+0x20}
  - {series: 'planeguard_guard_member_guarded{guard="ns/g", node="m2"}', values: 0+0x20}
  - {series: 'planeguard_guard_member_cordoned{guard="ns/g", node="m2"}', values: 1+0x20}
  - {series: 'planeguard_guard_member_guarded{guard="ns/g", node="m3"}', values: 1+0x20}
  - {series: 'planeguard_guard_member_cordoned{guard="ns/g", node="m3"}', values: 0+0x20}
  - {series: 'planeguard_guard_member_guarded{guard="ns/g", node="m4"}', values: 0+0x20}
  - {series: 'planeguard_guard_member_cordoned{guard="ns/g", node="m4"}', values: 0+0x20}
  - {series: 'planeguard_guard_lock_age_seconds{guard="ns/g", node="m4", owner="ansible"}', values: 0+60x20}
  alert_rule_test:
  - {eval_time: 4m, alertname: PlaneGuardMemberUnprotected}
  - eval_time: 6m
    alertname: PlaneGuardMemberUnprotected
    exp_alerts:
    - exp_labels: {severity: warning, guard: ns/g, node: m1}
      exp_annotations: {summary: 'Node m1 has no running pod of guard ns/g, so nothing would stop its drain.'}
- name: a change of leader does not restart a closed budget's hour, but an opening does
  interval: 1m
  input_series:
  - {series: 'planeguard_guard_budget_open{guard="ns/stuck", instance="a"}', values: 0+0x30 stale}
  - {series: 'planeguard_guard_budget_open{guard="ns/stuck", instance="b"}', values: _x32 0+0x40}
  - {series: 'planeguard_guard_budget_open{guard="ns/upgrading", instance="a"}', values: 0+0x30 1 0+0x40}
  alert_rule_test:
  - {eval_time: 59m, alertname: PlaneGuardBudgetClosed}
  - eval_time: 61m
    alertname: PlaneGuardBudgetClosed
    exp_alerts:
    - exp_labels: {severity: warning, guard: ns/stuck}
      exp_annotations: {summary: Guard ns/stuck has had no member to spare for an hour.}
- name: a lock that lasts is reported with its owner and age, across a change of leader and until it is freed
  interval: 1m
  input_series:
  - {series: 'planeguard_guard_lock_age_seconds{guard="ns/g", node="m1", owner="ansible", instance="a"}', values: 0+60x30 stale}
  - {series: 'planeguard_guard_lock_age_seconds{guard="ns/g", node="m1", owner="ansible", instance="b"}', values: _x32 1920+60x38 stale}
  alert_rule_test:
  - {eval_time: 59m, alertname: PlaneGuardLockHeldTooLong}
  - eval_time: 65m
    alertname: PlaneGuardLockHeldTooLong
    exp_alerts:
    - exp_labels: {severity: warning, guard: ns/g, node: m1, owner: ansible}
      exp_annotations: {summary: ansible has held the maintenance lock of m1 for 1h 5m 0s. Run planeguard maintenance list.}
  - {eval_time: 73m, alertname: PlaneGuardLockHeldTooLong}
- name: a failover is no alert, and a lasting lack of a holder is
  interval: 1m
  input_series:
  - {series: 'planeguard_vip_address_held{pool="ns/p", address="198.51.100.1"}', values: 1 0+0x10}
  - {series: 'planeguard_vip_address_held{pool="ns/p", address="198.51.100.2"}', values: 1 1 1 1 0 1+0x5}
  alert_rule_test:
  - eval_time: 4m
    alertname: PlaneGuardAddressWithoutHolder
    exp_alerts:
    - exp_labels: {severity: critical, pool: ns/p, address: 198.51.100.1}
      exp_annotations: {summary: No node serves 198.51.100.1 of pool ns/p.}
- name: an address on two nodes, until it is on one
  interval: 1m
  input_series:
  - {series: 'planeguard_vip_pool_conflict{pool="ns/p"}', values: 0 1+0x4 0+0x4}
  alert_rule_test:
  - eval_time: 4m
    alertname: PlaneGuardAddressConflict
    exp_alerts:
    - exp_labels: {severity: critical, pool: ns/p}
      exp_annotations: {summary: 'An address of pool ns/p is on two machines, or another router uses its ID.'}
  - {eval_time: 7m, alertname: PlaneGuardAddressConflict}
- name: a pool of Services that stays unavailable, and not one that has no Service
  interval: 1m
  input_series:
  - {series: 'planeguard_vip_pool_available{pool="ns/used"}', values: 1 0+0x10}
  - {series: 'planeguard_vip_service_addresses_assigned{pool="ns/used"}', values: 3+0x10}
  - {series: 'planeguard_vip_pool_available{pool="ns/unused"}', values: 0+0x10}
  - {series: 'planeguard_vip_service_addresses_assigned{pool="ns/unused"}', values: 0+0x10}
  alert_rule_test:
  - {eval_time: 2m, alertname: PlaneGuardServiceAddressWithoutHolder}
  - eval_time: 5m
    alertname: PlaneGuardServiceAddressWithoutHolder
    exp_alerts:
    - exp_labels: {severity: critical, pool: ns/used}
      exp_annotations: {summary: 'Pool ns/used has given addresses to Services, and no node serves some address of it.'}
- name: a Service that stays pending
  interval: 1m
  input_series:
  - {series: 'planeguard_vip_services_pending{pool="ns/full"}', values: 2+0x20}
  - {series: 'planeguard_vip_services_pending{pool="ns/mended"}', values: 1+0x5 0+0x15}
  alert_rule_test:
  - {eval_time: 14m, alertname: PlaneGuardServicePending}
  - eval_time: 16m
    alertname: PlaneGuardServicePending
    exp_alerts:
    - exp_labels: {severity: warning, pool: ns/full}
      exp_annotations: {summary: A Service lacks the address that it asks pool ns/full for. Run planeguard status.}
- name: cleanup is blocked in a guest and under a cloud controller manager, but not by choice
  interval: 1m
  input_series:
  - {series: 'planeguard_guest_cleanup_blocked{guest="ns/blue"}', values: 1+0x40}
  - {series: 'planeguard_guest_cleanup_blocked{guest="ns/green"}', values: 0+0x40}
  - {series: 'planeguard_node_cleanup_nodes{job="spent", held_back="true", reason="BudgetSpent"}', values: 2+0x40}
  - {series: 'planeguard_node_cleanup_nodes{job="dry", held_back="true", reason="DryRun"}', values: 2+0x40}
  - {series: 'planeguard_node_cleanup_nodes{job="stopped", held_back="false", reason="MachineStopped"}', values: 2+0x40}
  - {series: 'planeguard_node_cleanup_nodes{job="mended", held_back="true", reason="ProviderFailing"}', values: 2 0+0x40}
  alert_rule_test:
  - {eval_time: 29m, alertname: PlaneGuardCleanupBlocked}
  - eval_time: 31m
    alertname: PlaneGuardCleanupBlocked
    exp_alerts:
    - exp_labels: {severity: warning, guest: ns/blue}
      exp_annotations: {summary: Node cleanup for ns/blue is blocked from deleting a Node that may be dead.}
    - exp_labels: {severity: warning, job: spent}
      exp_annotations: {summary: Node cleanup for spent is blocked from deleting a Node that may be dead.}
- name: lasting faults
  interval: 1m
  input_series:
  - {series: 'planeguard_guest_reachable{guest="ns/blue"}', values: 0+0x40}
  - {series: 'planeguard_guest_reachable{guest="ns/green"}', values: 1+0x40}
  - {series: planeguard_degraded, values: 0+0x20 1+0x20}
  alert_rule_test:
  - {eval_time: 25m, alertname: PlaneGuardDegraded}
  - eval_time: 35m
    alertname: PlaneGuardDegraded
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: The planeguard operator reports a lasting fault. Run planeguard status.}
  - eval_time: 35m
    alertname: PlaneGuardGuestUnreachable
    exp_alerts:
    - exp_labels: {severity: warning, guest: ns/blue}
      exp_annotations: {summary: 'Guest ns/blue cannot be reached, so none of its Nodes is cleaned up.'}
- name: a standby alone is no leader
  interval: 1m
  input_series:
  - {series: 'planeguard_leader{instance="a"}', values: 1+0x10 stale}
  - {series: 'planeguard_leader{instance="b"}', values: 0+0x30}
  alert_rule_test:
  - {eval_time: 10m, alertname: PlaneGuardNoLeader}
  - eval_time: 17m
    alertname: PlaneGuardNoLeader
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: 'No planeguard operator is leading, or none can be scraped. The other alerts cannot fire.'}
- name: a database is reported once it has filled 80% of its quota for some time
  interval: 1m
  input_series:
  - {series: 'planeguard_etcd_database_size_bytes{guard="ns/g", node="m1"}', values: 850+0x10}
  - {series: 'planeguard_etcd_database_quota_bytes{guard="ns/g", node="m1"}', values: 1000+0x10}
  - {series: 'planeguard_etcd_database_size_bytes{guard="ns/g", node="m2"}', values: 799+0x10}
  - {series: 'planeguard_etcd_database_quota_bytes{guard="ns/g", node="m2"}', values: 1000+0x10}
  alert_rule_test:
  - {eval_time: 4m, alertname: PlaneGuardEtcdNearlyFull}
  - eval_time: 6m
    alertname: PlaneGuardEtcdNearlyFull
    exp_alerts:
    - exp_labels: {severity: warning, guard: ns/g, node: m1}
      exp_annotations: {summary: The database of etcd on m1 fills 85% of its quota. Run planeguard etcd defrag on a member.}
- name: a certificate is reported from 30 days before its end, and after its renewal until the restart
  interval: 1m
  input_series:
  - {series: 'planeguard_certificate_expiry_timestamp_seconds{guard="ns/g", node="m1", certificate="kube-apiserver", awaits_restart="false"}', values: 2592300+0x9 34128000+0x20}
  - {series: 'planeguard_certificate_expiry_timestamp_seconds{guard="ns/g", node="m1", certificate="kube-scheduler", awaits_restart="true"}', values: _x10 2592300+0x9 stale}
  alert_rule_test:
  - {eval_time: 4m, alertname: PlaneGuardCertificateExpiring}
  - eval_time: 5m
    alertname: PlaneGuardCertificateExpiring
    exp_alerts:
    - exp_labels: {severity: warning, guard: ns/g, node: m1, certificate: kube-apiserver}
      exp_annotations: {summary: The certificate kube-apiserver on m1 has 30d 0h 0m 0s left. planeguard status says how to renew it.}
  - {eval_time: 15m, alertname: PlaneGuardCertificateExpiring}
  - eval_time: 15m
    alertname: PlaneGuardRestartNeeded
    exp_alerts:
    - exp_labels: {severity: warning, guard: ns/g, node: m1, certificate: kube-scheduler}
      exp_annotations: {summary: kube-scheduler on m1 still runs with certificates that have 29d 23h 50m 0s left. Restart it under planeguard maintenance run.}
  - {eval_time: 25m, alertname: PlaneGuardRestartNeeded}
