"""HTML reports that stand alone and print, and the figures in them."""
