# What `wayfan fit` trains, in order, and then again with other seeds. Each changes the experiment that `init` wrote.
# `Recipe` in workflows/fit/recipes.py explains the fields, and docs/fit.md says what else was tried.
recipes:
  - name: quick  # so that there soon is a submission
    share: 0.08
    passes: 3
    stopgap: true

  - name: picture
    when: [picture]
    passes: 20
    keys:
      model_params.model_type: scene_transformer
      model_params.mode_layers: 0
      model_params.head_width: 256
      model_params.refine: true
      model_params.refine_on_picture: true
      vector_params.max_agents: 4
      augment_params.mirror: 0.5  # the picture is mirrored too
      augment_params.drop_neighbours: 0.3
      train_params.batch_size: 256

  - name: broad  # several members' many modes, with sound confidences, reduce to better ones than each would train
    when: [few_paths]
    unless: [picture, lanes, horizon, joint]
    modes: 3
    keys:
      model_params.model_type: scene_transformer
      model_params.width: 96
      model_params.mode_layers: 0
      model_params.head_width: 256
      model_params.final_weight: 0
      model_params.confidence_weight: 0.2
      vector_params.max_agents: 4
      augment_params.rotate: 4
      augment_params.drop_neighbours: 0.5
      train_params.batch_size: 256
      train_params.optimizer: whitening
      train_params.initial_lr: 0.008

  - name: long
    unless: [picture, lanes]
    keys:
      train_params.optimizer: whitening
      train_params.initial_lr: 0.008

  - name: refined
    when: [best_mode]
    unless: [picture, lanes, horizon, few_paths]
    keys:
      model_params.refine: true
      train_params.optimizer: whitening
      train_params.initial_lr: 0.008

  - name: short  # overlapping windows of a few tracks are soon learned by heart
    when: [one_forecast]
    unless: [lanes, horizon]
    passes: 4

  - name: mlp
    unless: [picture, lanes, horizon, joint, few_paths]
    keys:
      model_params.model_type: social_mlp
      train_params.optimizer: whitening
      train_params.initial_lr: 0.008

  - name: scene
    when: [lanes]
    passes: 8
    keys: &scene
      model_params.model_type: scene_transformer
      model_params.mode_layers: 1
      model_params.refine: true
      train_params.optimizer: nmuon
      train_params.initial_lr: 0.006
      train_params.scheduler_share: 0.5
      train_params.ema_decay: 0.995

  - name: deep
    when: [lanes]
    passes: 8
    keys:
      <<: *scene
      model_params.decoder_layers: 2
      vector_params.max_agents: 12
      vector_params.max_map_pieces: 24

  - name: vector
    when: [lanes]
    unless: [joint]
    passes: 8
    keys:
      model_params.model_type: vector_transformer
      model_params.decoder_layers: 2
      train_params.batch_size: 128
      train_params.optimizer: adamw
      train_params.initial_lr: 0.002
      train_params.weight_decay: 0.05
      train_params.scheduler_share: 1
      train_params.ema_decay: 0.998
