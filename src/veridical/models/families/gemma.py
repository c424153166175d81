"""Gemma 3."""

from veridical.models.families.common import Family


class Gemma(Family):
    model_types = ("gemma3",)
    two_way_images = True
