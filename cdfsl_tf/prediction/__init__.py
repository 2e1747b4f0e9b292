"""Using a trained model: on files, from Python, and as a SavedModel."""
