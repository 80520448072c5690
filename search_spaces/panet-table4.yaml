# PANet's Table 4: what the deformable decoder (FAPD) and CAPM each add.
name: panet-table4
base:
  # The authors' code, since the paper leaves norms, loss weights and the schedule unstated.
  model: {name: panet, preset: released}
  # As published, every pair trains. The last epoch is kept, so the test set chooses nothing.
  data: {val: 0}
objective: scoot  # the table's only metric
ablation:
  margin: 0.005
  # The paper adds FAPD to FAPD-SC, then CAPM, and claims that each helps. Here they are taken away in turn.
  steps:
    FAPD: {model.regions: []}
    FAPD-SC: {model.deformable: false}
  published:
    PANet Table 4, WildSketch: {base: {scoot: 37.28}, FAPD: {scoot: 35.74}, FAPD-SC: {scoot: 34.48}}
    PANet Table 4, CUFSF: {base: {scoot: 66.84}, FAPD: {scoot: 63.63}, FAPD-SC: {scoot: 63.07}}
