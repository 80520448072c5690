# A good PANet for CUHK on two CPU cores: a search at half size, then one run at full size and the paper's width.
#   sketchlab run cuhk-cpu --data cufs
# It departs from the preset as short runs on the validation pairs suggested; see docs/results.md.
name: cuhk-cpu
base:
  model:
    name: panet
    preset: released
    blur: true  # or the perceptual loss draws a checkerboard
    # Both as in the paper. The best short run had them; they were not tried alone.
    capm_bias: false
    capm_signed: true
    dropout: 0
  loss:
    # The artist's strokes never lie on the photo's edges, so pixel losses alone draw a blur.
    perceptual: 1
    perceptual_network: timm/vgg16.tv_in1k
    perceptual_layers: [relu3_3, relu4_1]
    lambda: 5
    ssim: 0
  train:
    epochs: 66
    lr: 4e-4
    lr_d: 2e-4  # at the generator's rate it learns more slowly
    decay_after: 0.85
    ema: 0.995
  data: {sets: [CUHK_student], size: 250x200, shift: 0.06}
  eval: {fid_network: timm/inception_v3.tv_in1k, every: 2}
search:
  trials: 10
  scale: {model.width: 16, data.size: 128x104, eval.size: 125x100, train.epochs: 8}
  confirm: {top: 2, seeds: 1}
  space:
    model.regions: {choice: [[3], [3, 4], [3, 4, 5], [3, 4, 5, 6]]}
    loss.lambda: {log: [3, 15]}
    train.lr: {log: [2e-4, 6e-4]}
resources: {cpus: 2}  # the long run comes alone, and needs both cores
