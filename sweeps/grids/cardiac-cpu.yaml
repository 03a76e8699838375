# MS-CMRSeg 2019, from bSSFP to late-gadolinium MRI, with a small 2-D network.
- flags: &first
    {dataset: Volumes, test_envs: lge, steps: 600, checkpoint_freq: 150, algorithm: UNet,
     seed: 0, trial_seed: 0}
  hparams: &small
    {organs: [[myocardium, left ventricle, right ventricle]], spatial_dims: 2, batch_size: 4,
     unet_levels: 4, unet_width: 8, lr: 0.003}
- {flags: &second {<<: *first, seed: 1, trial_seed: 1}, hparams: *small}
- {flags: &third {<<: *first, seed: 2, trial_seed: 2}, hparams: *small}

- {flags: *first, hparams: &self_training {<<: *small, self_training: true}}
- {flags: *second, hparams: *self_training}
- {flags: *third, hparams: *self_training}

- {flags: {<<: *first, algorithm: MBDG_UNet}, hparams: *small}
- {flags: {<<: *second, algorithm: MBDG_UNet}, hparams: *small}
- {flags: {<<: *third, algorithm: MBDG_UNet}, hparams: *small}

- {flags: {<<: *first, algorithm: DANN_UNet}, hparams: &adversary {<<: *small, domain_width: 8}}
- {flags: {<<: *second, algorithm: DANN_UNet}, hparams: *adversary}
- {flags: {<<: *third, algorithm: DANN_UNet}, hparams: *adversary}
