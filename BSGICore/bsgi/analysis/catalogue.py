"""Every modality and recipe. A new one is a line here."""
