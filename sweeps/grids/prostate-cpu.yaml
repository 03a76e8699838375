# PROMISE12 by site (RUNMC, UCL, HK, BIDMC), reduced to fit a CPU: each method, three times.
- flags: &first
    {dataset: Volumes, test_envs: [[HK, BIDMC]], steps: 600, checkpoint_freq: 150,
     algorithm: UNet, seed: 0, trial_seed: 0}
  hparams: &small
    {organs: [[prostate]], spacing: [[2.5, 2.5, 3.6]], patch_size: [[48, 48, 16]],
     unet_levels: 4, unet_width: 8, lr: 0.003}
- {flags: &second {<<: *first, seed: 1, trial_seed: 1}, hparams: *small}
- {flags: &third {<<: *first, seed: 2, trial_seed: 2}, hparams: *small}

- {flags: *first, hparams: &self_training {<<: *small, self_training: true}}
- {flags: *second, hparams: *self_training}
- {flags: *third, hparams: *self_training}

- {flags: *first, hparams: &translated {<<: *small, translated_fraction: 0.5}}
- {flags: *second, hparams: *translated}
- {flags: *third, hparams: *translated}

- {flags: {<<: *first, algorithm: MBDG_UNet}, hparams: *small}
- {flags: {<<: *second, algorithm: MBDG_UNet}, hparams: *small}
- {flags: {<<: *third, algorithm: MBDG_UNet}, hparams: *small}

- {flags: {<<: *first, algorithm: DANN_UNet}, hparams: &adversary {<<: *small, domain_width: 8}}
- {flags: {<<: *second, algorithm: DANN_UNet}, hparams: *adversary}
- {flags: {<<: *third, algorithm: DANN_UNet}, hparams: *adversary}
