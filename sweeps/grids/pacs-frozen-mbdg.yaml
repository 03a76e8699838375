# MBDG beside ERM and the augmentation control, on a weak and on a strong frozen backbone.
- flags: &run {dataset: PACS, algorithm: ERM, test_envs: [0, 1, 2, 3], seed: 0, trial_seed: [0, 1, 2]}
  hparams: &frozen
    {freeze_backbone: true, backbone: [resnet18.tv_in1k, vit_base_patch32_clip_quickgelu_224.openai]}
- flags: {<<: *run, algorithm: MBDG}
  hparams: &translated {<<: *frozen, translator: [[colour, randconv, affine]]}
- flags: *run
  hparams: {<<: *translated, translated_fraction: 0.5}
