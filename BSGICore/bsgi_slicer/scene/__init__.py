"""MRML nodes to and from images, views and masks, and how they are shown."""
