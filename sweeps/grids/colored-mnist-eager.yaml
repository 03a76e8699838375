# The default MBDG jobs on -90% of `colored-mnist-cpu`, without the fast path.
flags:
  dataset: ColoredMNIST
  algorithm: MBDG
  test_envs: 2
  trial_seed: [0, 1, 2]
  steps: 1501
  checkpoint_freq: 250
  eager: true
hparams: {cnn_width: 16, batch_size: 32}
