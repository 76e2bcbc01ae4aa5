samples:
- name: events
  files:
  - table in memory
  scale: 1.0
  normalised: false
task: classification
label: kind
log_target: false
features:
- x
- y
level: graph
split:
  test: 0.25
  validation: 0.15
balance: true
unblind: false
significance:
  uncertainty: 0.0
  min_background: 10.0
diagnose: false
seed: 0
event_id: null
models:
  trees:
    type: trees
    depth: null
    event_share: 0.8
    feature_share: 0.8
    l2: 1.0
    learning_rate: auto
    leaves: 4
    min_leaf_events: auto
    patience: 50
    pca: null
    random_state: null
    rounds: 8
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
    pca: 1
    random_state: null
    schedule: auto
    weight_decay: auto
