# ERM and MBDG on PACS with weight averaging, starting with sketches held out.
flags:
  dataset: PACS
  test_envs: [3, 0, 1, 2]
  algorithm: [ERM, MBDG]
  trial_seed: [0, 1, 2]
hparams: {swad: true}
