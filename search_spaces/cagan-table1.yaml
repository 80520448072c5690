# CA-GAN's Table I, in both directions: masks, the compositional loss and stacking, added to cGAN. Needs masks.
# The paper argues from FID, which is blind to identity. To judge by it all the same: objective=fid ablation.margin=1
name: cagan-table1
base:
  # The paper's equations. In the authors' code the compositional loss is plain L1, and its rows would test nothing.
  model: {name: cgan, preset: paper}
  # As published, every pair trains. The last epoch is kept, so the test set chooses nothing.
  data: {val: 0}
  eval: {metrics: [scoot, fsim, fid, nlda]}
ablation:
  # The paper's claims are that masks and the loss each help, and that stacking helps with or without them.
  factors:
    image + masks: &masks {model.inputs: both}
    compositional loss: &loss {loss.pixel: compositional}
  compare: [[SCA-GAN, CA-GAN]]
  variants:
    masks only: {model.inputs: masks}
    # Not in the paper. The loss sums over 8 components, which makes it 5.9 times as strong as L1, and 7.6 times for a
    # 250x200 face padded to 256x256, since L1 is also averaged over the padding. With λ = 10 / 7.6, only the weighting
    # differs from the base. Scale this λ too if you change the base's; with data.fit=resize it is 1.695.
    weighting alone: {<<: *loss, loss.lambda: 1.31}
    CA-GAN: {<<: [*masks, *loss]}
    stacked cGAN: &stacked {model.stages: 2}
    SCA-GAN: {<<: [*masks, *loss, *stacked]}

bases:
  photo-to-sketch:
    ablation:
      published:
        CA-GAN Table I, CUFS:
          base: {fid: 43.2, fsim: 71.1, nlda: 95.5}
          masks only: {fid: 43.8, fsim: 69.2, nlda: 85.5}
          image + masks: {fid: 40.5, fsim: 71.3, nlda: 95.2}
          compositional loss: {fid: 40.2, fsim: 71.0, nlda: 95.5}
          CA-GAN: {fid: 39.7, fsim: 71.2, nlda: 95.6}
          stacked cGAN: {fid: 36.6, fsim: 71.2, nlda: 95.3}
          SCA-GAN: {fid: 36.2, fsim: 71.4, nlda: 95.9}
  sketch-to-photo:
    base:
      data: {direction: sketch-to-photo}
    ablation:
      published:
        CA-GAN Table I, CUFS:
          base: {fid: 117.6, fsim: 74.8, nlda: 89.0}
          masks only: {fid: 103.3, fsim: 77.0, nlda: 94.1}
          image + masks: {fid: 81.1, fsim: 78.0, nlda: 98.8}
          compositional loss: {fid: 83.1, fsim: 75.9, nlda: 89.4}
          CA-GAN: {fid: 81.1, fsim: 78.6, nlda: 98.6}
          stacked cGAN: {fid: 104.3, fsim: 75.5, nlda: 88.0}
          SCA-GAN: {fid: 70.4, fsim: 78.6, nlda: 99.2}
        CA-GAN Table III, CUFS:  # as printed, though two rows disagree with Table I
          base: {fid: 88.7, fsim: 76.2, nlda: 94.8}
          CA-GAN: {fid: 83.9, fsim: 76.5, nlda: 98.6}
          SCA-GAN: {fid: 70.4, fsim: 78.6, nlda: 99.2}
        CA-GAN Table III, CUFSF:
          base: {fid: 33.1, fsim: 79.5, nlda: 77.5}
          CA-GAN: {fid: 32.1, fsim: 79.1, nlda: 73.4}
          SCA-GAN: {fid: 32.4, fsim: 79.7, nlda: 74.9}
