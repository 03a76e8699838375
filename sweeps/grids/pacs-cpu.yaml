# PACS with sketches held out, reduced to fit a CPU: ERM, the augmentation control and MBDG.
- flags: &run {dataset: PACS, algorithm: ERM, test_envs: 3, steps: 301, seed: 0, trial_seed: [0, 1, 2]}
  hparams: &small {resnet18: true, image_size: 64, batch_size: 12, lr: 1e-4}
- flags: *run
  hparams: {<<: *small, translator: randconv, translated_fraction: 0.5}
- flags: {<<: *run, algorithm: MBDG}
  hparams: {<<: *small, translator: randconv}
