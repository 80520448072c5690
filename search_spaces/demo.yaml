# Both models, searched and then ablated, small enough for a few minutes on two CPU cores.
# Its scores show that the machinery works. They say nothing about the papers.
name: demo
base:
  model: {width: 8}
  train: {epochs: 6, batch: 2}
  data: {size: 40x32, fit: resize}
  eval: {fid_network: timm/resnet18.a1_in1k, every: 2, size: 40x32}
search:
  trials: 5
  confirm: {top: 2, seeds: 1}
ablation:
  seeds: {min: 4, max: 10}

bases:
  panet:
    base:
      model: {name: panet}
    search:
      space:
        model.regions: {choice: [[3], [3, 4], [3, 4, 5]]}
        loss.lambda: {log: [30, 300]}
        train.lr: {log: [2e-4, 5e-3]}
    ablation:
      variants:
        no CAPM: {model.regions: []}
        plain decoder: {model.deformable: false}
  cagan:
    base:
      model: {name: cagan}
    search:
      space:
        loss.alpha: {range: [0.1, 0.9]}
        loss.lambda: {log: [3, 100]}
        train.lr: {log: [2e-4, 5e-3]}
    ablation:
      variants:
        no masks: {model.inputs: image}
        no compositional loss: {loss.pixel: l1}
