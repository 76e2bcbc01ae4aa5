samples:
- name: events
  files:
  - table in memory
  scale: 1.0
  normalised: false
task: classification
label: label
log_target: false
features:
- x
- log(abs(y))
- kind
level: graph
cut: x < 3
missing:
- -999.0
spectators:
- y
event_id: event
split:
  folds: 2
  validation: 0.125
balance: true
variations:
  up:
    columns:
      x: 1.1 * x
unblind: false
significance:
  uncertainty: 0.0
  min_background: 10.0
diagnose: false
seed: 0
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
    learning_rate: auto
    loss: logistic
    members: 1
    network: null
    optimiser: auto
    patience: auto
    pca: null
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
  fisher:
    type: fisher
    pca: null
    shrinkage: 1.0e-06
  cuts:
    type: cuts
    pca: null
  likelihood:
    type: likelihood
    pca: null
    smoothing: 1.0
    whiten: false
  perceptron:
    type: perceptron
    average: true
    learning_rate: 0.5
    max_epochs: 20
    max_errors: 0
    pca: null
    random_state: null
    shuffle: true
    standardise: true
    start: zero
  flat:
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
    decorrelate: y
