samples:
- name: events
  files:
  - table in memory
  scale: 1.0
  normalised: false
task: regression
target:
- energy
log_target: true
features:
- x
- log(abs(y))
- kind
level: graph
cut: x < 3
missing:
- -999.0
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
    huber_width: auto
    l2: 1.0
    learning_rate: auto
    leaves: 4
    loss: squared
    min_leaf_events: auto
    patience: 50
    pca: null
    quantile: 0.5
    random_state: null
    rounds: 8
  mlp:
    type: mlp
    activation: auto
    averaging: auto
    batch_size: auto
    dropout: auto
    embedding: periodic
    epochs: 30
    hidden:
    - 4
    huber_width: auto
    learning_rate: auto
    loss: squared
    members: 1
    network: null
    optimiser: auto
    patience: auto
    pca: null
    quantile: 0.5
    random_state: null
    schedule: auto
    weight_decay: auto
  blend:
    type: blend
    members:
    - trees
    - mlp
    pca: null
    random_state: null
  linear:
    type: linear
    averaging: auto
    batch_size: auto
    epochs: auto
    fit_intercept: true
    huber_width: auto
    learning_rate: auto
    loss: squared
    optimiser: auto
    patience: null
    pca: null
    quantile: 0.5
    random_state: null
    ridge: 0.0
    schedule: auto
    weight_decay: auto
    weight_meaning: sampling
