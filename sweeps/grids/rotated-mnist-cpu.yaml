# The grid `rotated-mnist`, reduced to fit a CPU.
flags:
  dataset: RotatedMNIST
  algorithm: ERM
  test_envs: [0, 1, 2, 3, 4, 5]
  steps: 1501
  checkpoint_freq: 250
hparams: {cnn_width: 16, batch_size: 32}
