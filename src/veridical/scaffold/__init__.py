"""DRScaffold (arXiv 2605.26038): teaches a small model to ground before it answers."""
