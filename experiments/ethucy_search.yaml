# For `wayfan search ethucy_search`.
base: ethucy_small
search_params:
  magnitudes:
    drop_map: []  # there is no map
    cutout: []  # it would hide neighbours, as drop_neighbours does
    shift: [0.1]
  reward_share: 0.4
  reward_samples: 512
  trials: 80
  trial_steps: 32
