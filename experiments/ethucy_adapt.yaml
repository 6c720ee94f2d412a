# Train this, then run `wayfan adapt ethucy_adapt --shots 20`.
base: ethucy_small
augment_params:
  mirror: 0.5
  scale: 0.3
  uneven_noise: 0.1
