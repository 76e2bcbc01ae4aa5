samples:
- name: source
  label: source
  files:
  - table in memory
  scale: 1.0
  normalised: false
- name: reference
  label: reference
  files:
  - table in memory
  scale: 1.0
  normalised: false
task: classification
signal:
- reference
log_target: false
features:
- y
level: graph
event_id: event
balance: true
unblind: false
significance:
  uncertainty: 0.0
  min_background: 10.0
diagnose: false
seed: 0
models: null
