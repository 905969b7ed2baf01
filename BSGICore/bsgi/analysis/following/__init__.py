"""Following each lesion over a patient's views and visits: its ID, and its response to therapy."""
