# DomainBed's search, 20 settings and three trials, on frozen CLIP features of PACS.
- flags: &search
    {dataset: PACS, algorithm: [ERM, CORAL], test_envs: [0, 1, 2, 3], trial_seed: [0, 1, 2], steps: 500,
     hparams_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]}
  hparams: &frozen {freeze_backbone: true, backbone: vit_base_patch32_clip_quickgelu_224.openai}
- flags: {<<: *search, algorithm: MBDG}
  hparams: {<<: *frozen, translator: [[colour, randconv, affine]]}
