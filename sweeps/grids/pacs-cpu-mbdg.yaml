# MBDG and the augmentation control with sketches held out, on the second recipe of pacs-cpu.
- flags: &run {dataset: PACS, algorithm: MBDG, test_envs: 3, steps: 200, trial_seed: [0, 1, 2]}
  hparams: &untrained
    {resnet18: true, image_size: 48, batch_size: 8, lr: 1e-4, lr_schedule: cosine, warmup_steps: 20,
     translator: [[colour, randconv, affine]]}
- flags: *run
  hparams: &munit {<<: *untrained, translator: munit, mbdg_config_path: narrow}
- flags: &control {<<: *run, algorithm: ERM}
  hparams: {<<: *untrained, translated_fraction: 0.5}
- flags: *control
  hparams: {<<: *munit, translated_fraction: 0.5}
