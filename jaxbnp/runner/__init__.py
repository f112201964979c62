"""Running many chains: their schedule, the devices, what is kept, and checkpoints."""
