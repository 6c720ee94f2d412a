# What changes in table.yaml where `init` finds a GPU and enough rows. A small step leaves a GPU waiting for the host,
# so the same number of steps is made with four times the batch and a wider, deeper network.
base: table.yaml
model_params: {width: 128, head_width: 256, decoder_layers: 2}
train_params: {epoch_size: 64000, batch_size: 512, num_workers: 2}
