"""Colour words."""

from veridical.grounding.language.lexicon import GRAMMAR

_NEAREST = {
    "beige": "brown", "burgundy": "red", "cream": "white", "crimson": "red", "cyan": "blue", "gold": "yellow",
    "golden": "yellow", "grey": "gray", "khaki": "brown", "lavender": "purple", "magenta": "pink", "maroon": "red",
    "navy": "blue", "silver": "gray", "tan": "brown", "teal": "green", "turquoise": "blue", "violet": "purple",
}  # fmt: skip

# Each colour word, and the basic colour that it is a shade of.
COLORS = {word: _NEAREST.get(word, word) for word in sorted(GRAMMAR["colors"])}
