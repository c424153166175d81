"""What the operator lets in."""

import ipaddress
from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    api_key: str | None = None
    image_hosts: tuple[str, ...] = ()  # each HOST or HOST:PORT
    requests: int = 64  # running or waiting
    body_bytes: int = 32_000_000
    pixels: int = 64_000_000  # of a request's images together
    images: int = 8
    tokens: int = 4096  # of one answer


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name may point elsewhere a moment later."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
