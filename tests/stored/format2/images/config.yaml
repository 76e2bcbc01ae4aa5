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
image:
  x: hit_x
  y: hit_y
  value:
  - hit_e
  bins:
  - 6
  - 6
  range:
  - - -2.9950027465820312
    - 3.5996615886688232
  - - -2.507132053375244
    - 3.6927573680877686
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
  cnn:
    type: cnn
    activation: relu
    averaging: auto
    batch_size: auto
    channels:
    - 6
    - 4
    dropout: auto
    epochs: 10
    flips: null
    hidden:
    - 4
    kernel: auto
    learning_rate: auto
    loss: logistic
    optimiser: auto
    padding: same
    patience: auto
    pca: null
    pooling: max
    random_state: null
    residual: 0
    schedule: auto
    shift: 0
    stride: auto
    views: false
    weight_decay: auto
