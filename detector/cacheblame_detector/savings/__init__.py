"""What the input bill could be, and the changes that get it there. `forecast.py` is the way in."""
