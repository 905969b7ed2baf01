"""A results folder against true outlines: which lesions were found, and which marks are false."""
