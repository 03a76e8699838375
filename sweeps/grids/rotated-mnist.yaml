# ERM on RotatedMNIST, at its default settings.
flags:
  dataset: RotatedMNIST
  algorithm: ERM
  test_envs: [0, 1, 2, 3, 4, 5]
  trial_seed: [0, 1, 2]
