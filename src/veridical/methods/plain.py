"""The model as it is."""

from veridical.engine.method import Method
from veridical.methods.settings import settings


@settings
class Plain(Method):
    name = "plain"
