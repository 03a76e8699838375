# The grid `rotated-mnist`, reduced to fit a CPU, with MBDG and its augmentation control.
- flags: &run
    dataset: RotatedMNIST
    algorithm: ERM
    test_envs: [0, 1, 2, 3, 4, 5]
    steps: 1501
    checkpoint_freq: 250
  hparams: &narrow {cnn_width: 16, batch_size: 32}
- flags: *run
  hparams: {<<: *narrow, translator: affine, translated_fraction: 0.5}
- flags: {<<: *run, algorithm: MBDG}
  hparams: {<<: *narrow, translator: affine}
