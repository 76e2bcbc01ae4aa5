# The search of study.yaml as a whole analysis. It writes histograms and a pyhf workspace to the run's folder fit.
lumi: 100  # 1/fb
samples:
  # An event counts as weight x xsec x lumi / sum_weights, with xsec in fb.
  - {name: resonance, label: signal, files: "signal.root:Events", xsec: 0.42, sum_weights: "Runs:genEventSumw"}
  - {name: continuum, label: background, files: "continuum.root:Events", xsec: 75, sum_weights: "Runs:genEventSumw"}
  - {name: fakes, label: background, files: "fakes.root:Events", xsec: 18, sum_weights: "Runs:genEventSumw"}
  - {name: data, role: data, files: "data.root:Events"}
weight: "genWeight * puWeight"
cut: "Photon_pt[1] > 40 && mass > 500"
features:
  - {lead_pt_over_mass: "Photon_pt[0] / mass"}
  - {delta_eta: "abs(Photon_eta[0] - Photon_eta[1])"}
  - {worst_isolation: "Max$(Photon_iso)"}
  - {jets: "Sum$(Jet_pt > 30)"}
  - {lead_jet_pt: "Jet_pt[0]"}
  - {jet_gap: "abs(Jet_eta[0] - Jet_eta[1])"}
spectators: [mass]
models: [trees]

# Data is shown only in control regions, until `heplearn train --unblind`.
regions:
  peak: "abs(mass - 750) < 25"
  sidebands: {cut: "abs(mass - 750) > 50", control: true}

variations:
  pileupUp: {weight: "genWeight * puWeightUp"}
  pileupDown: {weight: "genWeight * puWeightDown"}
  jesUp: {columns: {Jet_pt: Jet_pt_jesUp}}
  jesDown: {columns: {Jet_pt: Jet_pt_jesDown}}
  fake_rate: {factor: 1.3, samples: [fakes]}
