# A ResNet-18 tuned whole on PACS, reduced to fit a CPU: plain ERM, and ERM with a cosine schedule.
- flags: &run {dataset: PACS, algorithm: ERM, test_envs: [0, 1, 2, 3], steps: 200, trial_seed: [0, 1, 2]}
  hparams: &small {resnet18: true, image_size: 48, batch_size: 8}
- flags: *run
  hparams: {<<: *small, lr: 1e-4, lr_schedule: cosine, warmup_steps: 20}
