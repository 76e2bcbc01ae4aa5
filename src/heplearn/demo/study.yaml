# A search for a 750 GeV resonance in simulated diphoton events. Paths are relative to this file.
samples:
  # An event counts as weight x scale; here the scales give the yields expected in the data.
  - {name: resonance, label: signal, files: signal.root, tree: Events, weight: genWeight, scale: 0.004}
  - {name: continuum, label: background, files: continuum.root, tree: Events, weight: genWeight, scale: 0.3}
  - {name: fakes, label: background, files: fakes.root, tree: Events, weight: genWeight, scale: 0.15}

# Expressions take ROOT or Python spellings.
cut: "Photon_pt[1] > 40 && mass > 500"

# Momenta are divided by the mass, which keeps a cut on the score from faking much of a peak in it.
features:
  - {lead_pt_over_mass: "Photon_pt[0] / mass"}
  - {second_pt_over_mass: "Photon_pt[1] / mass"}
  - {delta_eta: "abs(Photon_eta[0] - Photon_eta[1])"}
  - {delta_phi: "abs(deltaPhi(Photon_phi[0], Photon_phi[1]))"}
  - {worst_isolation: "Max$(Photon_iso)"}
  - {jets: "Sum$(Jet_pt > 30)"}
  - {lead_jet_pt: "Jet_pt[0]"}  # missing if there is no jet, which the models learn from
  - {jet_gap: "abs(Jet_eta[0] - Jet_eta[1])"}
  - MET_pt

spectators: [mass]  # stored with the scores, never trained on

# Each event is scored by the one model in five that never saw it, here and in `heplearn apply`.
event_id: event
split: {folds: 5}

# Without `models`, a study trains the first four. `flat` gives up some power, and in return a cut on
# its score leaves the shape of the background's mass as it is.
models:
  fisher: {type: fisher}
  trees: {type: trees}
  mlp: {type: mlp}
  blend: {type: blend}
  # flat: {type: trees, decorrelate: mass}

significance: {uncertainty: 0.05}  # of the background, for the best cut
seed: 0
