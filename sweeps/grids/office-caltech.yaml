# The development set for frozen backbones: each method and translator, on a ResNet-18 at 96 px.
- flags: &run
    {dataset: ImageFolder, copies: drop, test_envs: [Caltech, amazon, webcam], seed: 0,
     trial_seed: [0, 1, 2], algorithm: [ERM, CORAL, GroupDRO]}
  hparams: &frozen {freeze_backbone: true, resnet18: true, image_size: 96}
- flags: {<<: *run, algorithm: ERM}
  hparams: {<<: *frozen, swad: true}
- flags: {<<: *run, algorithm: [MBDG, MBDG_DA]}
  hparams: &translated
    {<<: *frozen, translator: [colour, stain, randconv, affine, [colour, randconv, affine]]}
- flags: {<<: *run, algorithm: ERM}
  hparams: {<<: *translated, translated_fraction: 0.5}
