samples:
- name: events
  files:
  - table in memory
  scale: 1.0
  normalised: false
task: classification
label: label
log_target: false
features: []
particles:
  features:
    hit_e: hit_e
  categories: []
  coordinates:
  - hit_x
  - hit_y
  periodic: []
  neighbours: 2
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
  gnn:
    type: gnn
    activation: relu
    aggregation: auto
    averaging: auto
    batch_size: auto
    block: auto
    categories: []
    dropout: auto
    epochs: 10
    learning_rate: auto
    level: graph
    loss: logistic
    optimiser: auto
    patience: auto
    pca: null
    random_state: null
    rounds: 2
    schedule: auto
    weight_decay: auto
    width: 4
