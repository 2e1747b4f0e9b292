"""A user's own images, from a tree of folders or a CSV manifest."""
