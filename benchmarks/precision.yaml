# Does mixed precision reach float32's scores? Run it on hardware with bfloat16:
#   sketchlab run benchmarks/precision.yaml --data DIR
name: precision
base:
  model: {width: 16}
  data: {size: 64x48, fit: resize}
  train: {ema: 0, precision: float32, lr: 5e-4}
  eval: {size: 64x48, every: 2, metrics: [scoot, fsim], gain: [scoot, fsim]}
ablation:
  seeds: 5
  variants:
    bfloat16: {train.precision: bfloat16}
bases:
  panet: {model.name: panet, train.epochs: 8}
  cagan: {model.name: cagan, train.epochs: 12}
