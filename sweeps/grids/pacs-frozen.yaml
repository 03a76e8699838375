# A linear head on frozen CLIP features of PACS, at the defaults for a frozen backbone.
flags:
  dataset: PACS
  algorithm: ERM
  test_envs: [0, 1, 2, 3]
  trial_seed: [0, 1, 2]
hparams: {freeze_backbone: true, backbone: vit_base_patch32_clip_quickgelu_224.openai}
