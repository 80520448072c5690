base:
  model: {name: cgan, width: 1}
  data: {size: 16}
  train: {epochs: 2, batch: 16, lr: 1e-2, precision: float32, checkpoint_seconds: 0}
  eval: {metrics: [scoot, fsim, "my_nets:brightness"], every: 1, size: 16, gain: [scoot, ssim]}
search:
  trials: 1
  space: {loss.lambda: {log: [1, 100]}}
ablation:
  seeds: 2
  variants:
    mine: {model.name: "my_nets:Net"}
  sweep: {model.width: [1]}
keep: all
