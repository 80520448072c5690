# Both models, searched and then ablated, small enough for a few minutes on two CPU cores.
# Its scores show that the machinery works. They say nothing about the papers: in so short a training,
# the simpler model often wins.
name: demo
base:
  data: {size: 40x32, fit: resize}
  eval: {fid_network: timm/resnet18.a1_in1k, every: 2, size: 40x32}
search:
  trials: 4
  confirm: {top: 2, seeds: 1}
ablation:
  seeds: 5

bases:
  panet:
    base:
      model: {name: panet, width: 16}
      train: {epochs: 4, batch: 8, lr: 4e-3, decay: 1}
    search:
      space:
        model.regions: {choice: [[3], [3, 4], [3, 4, 5]]}
        loss.lambda: {log: [30, 300]}
        train.lr: {log: [2e-3, 6e-3]}
    ablation:
      seeds: 8  # its runs vary more than CA-GAN's
      variants:
        no CAPM: {model.regions: []}
        plain decoder: {model.deformable: false}
  cagan:
    base:
      model: {name: cagan, width: 8}
      train: {epochs: 4, batch: 2, lr: 2e-3}
    search:
      space:
        loss.alpha: {range: [0.6, 0.9]}
        loss.lambda: {log: [3, 100]}
        train.lr: {log: [5e-4, 5e-3]}
    ablation:
      variants:
        no masks: {model.inputs: image}
        no compositional loss: {loss.pixel: l1}
