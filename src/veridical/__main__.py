"""`python -m veridical`, which launchers such as `accelerate launch -m` need."""

from veridical.cli.main import main

main()
