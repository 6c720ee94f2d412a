"""Search for the best augmentation policy, and train with it."""
