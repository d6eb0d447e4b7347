"""Images as pixels, and what every image encoder shares."""
