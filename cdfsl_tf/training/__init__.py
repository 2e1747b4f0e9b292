"""The trainer: its step, its loop and its checkpoints."""
