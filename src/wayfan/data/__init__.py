"""From scenes to batches: the store, the choice and order of samples, model inputs and augmentation."""
