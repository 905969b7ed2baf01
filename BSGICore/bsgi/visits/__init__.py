"""What every modality shares when it analyses one visit: the interface, the options and the results."""
