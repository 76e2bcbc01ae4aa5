samples:
- name: events
  files:
  - table in memory
  scale: 1.0
  normalised: false
task: classification
label: hit_e > 1
log_target: false
features:
- hit_x
- x
level: graph
split:
  test: 0.25
  validation: 0.15
balance: true
rows: hit
unblind: false
significance:
  uncertainty: 0.0
  min_background: 10.0
diagnose: false
seed: 0
event_id: null
models:
  linear:
    type: linear
    averaging: auto
    batch_size: auto
    epochs: auto
    l2: 1.0
    learning_rate: auto
    loss: logistic
    optimiser: auto
    patience: null
    pca: null
    random_state: null
    schedule: auto
    weight_decay: auto
