# The rows of Brion et al.'s study, with their network, for a folder with the domains ct and cbct.
# Half of the labelled cbct cases are scored, and the same half in every row.
- flags: &source_only
    {dataset: Volumes, test_envs: cbct, algorithm: UNet, uda_holdout_fraction: 0.5, steps: 3000,
     trial_seed: [0, 1, 2]}
  hparams: &paper {preset: brion}
# The adversary at each stage from the bottleneck on. Read the rows with `--split_by lz`.
- flags: {<<: *source_only, algorithm: DANN_UNet}
  hparams: {<<: *paper, lz: [6, 7, 8, 9, 10, 11]}
# Brightness augmentation alone.
- flags: *source_only
  hparams: {<<: *paper, intensity_augmentation: true, contrast: 0, gamma: 0, bias_field: 0, noise: 0}
- flags: {<<: *source_only, target_supervised: true}
  hparams: *paper
