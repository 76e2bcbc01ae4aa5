samples:
- name: source
  label: source
  files:
  - table in memory
  scale: 1.0
- name: reference
  label: reference
  files:
  - table in memory
  scale: 1.0
task: classification
signal:
- reference
log_target: false
features:
- y
level: graph
balance: true
unblind: false
significance:
  uncertainty: 0.0
  min_background: 10.0
diagnose: false
seed: 0
event_id: null
models: null
