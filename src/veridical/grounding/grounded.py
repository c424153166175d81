"""Checks each claim against the photo, and repairs the answer."""
