"""A stock Pico image on rp2040js, with a plant behind its pins."""
