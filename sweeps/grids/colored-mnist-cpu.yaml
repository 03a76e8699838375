# The grid `colored-mnist`, reduced to fit a CPU, with three more settings of MBDG on -90%.
- flags: &run
    dataset: ColoredMNIST
    trial_seed: [0, 1, 2]
    test_envs: [2, 0, 1]
    algorithm: [ERM, MBDG, MBDG_Reg, MBDG_DA, MBDA]
    translated_validation: true
    steps: 1501
    checkpoint_freq: 250
  hparams: &narrow {cnn_width: 16, batch_size: 32}
- flags: &search {<<: *run, algorithm: MBDG, test_envs: 2}
  hparams: {<<: *narrow, mbdg_gamma: 0.005, mbdg_dual_step_size: [0.05, 0.5]}
- flags: *search
  hparams: {<<: *narrow, mbdg_dual_step_size: 0.5}
