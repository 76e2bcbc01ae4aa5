samples:
- name: events
  files:
  - table in memory
  scale: 1.0
  normalised: false
task: generation
log_target: false
features:
- x
- energy
- kind
conditions:
- label
level: graph
event_id: event
split:
  test: 0.2
  validation: 0.1
balance: true
unblind: false
significance:
  uncertainty: 0.0
  min_background: 10.0
diagnose: false
seed: 0
models:
  gan:
    type: gan
    batch_size: 256
    hidden:
    - 8
    learning_rate: 0.002
    penalty: 0.05
    random_state: null
    steps: 100
