# A forecaster and its matcher, trained together on episodes. `wayfan adapt ethucy_matching` then needs no training.
base: ethucy_adapt
matching_params:
  enabled: true
  sites: 4
  shots: [1, 5, 20]
