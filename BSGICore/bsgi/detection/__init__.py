"""Networks that score gamma views, their heatmaps, and their training."""
