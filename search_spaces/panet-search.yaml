# Tunes PANet, then asks on fresh seeds whether the tuning helped, and whether its two ideas still do.
name: panet-search
base:
  # Starts from the authors' code, since the paper leaves norms, loss weights and the schedule unstated.
  model: {name: panet, preset: released}
  data: {val: 0.15}  # trials and checkpoints are chosen on these pairs
search:
  trials: 40
  space:
    model.regions: {choice: [[3], [4], [3, 4], [3, 4, 5], [3, 4, 5, 6]]}
    loss.lambda: {log: [10, 300]}
    loss.ssim: {choice: [0, 10, 100]}
    train.lr: {log: [5e-5, 1e-3]}
ablation:
  variants:
    untuned: {model.regions: [3, 4, 5], loss.lambda: 100, loss.ssim: 100, train.lr: 2e-4}
    no CAPM: {model.regions: []}
    plain decoder: {model.deformable: false}
