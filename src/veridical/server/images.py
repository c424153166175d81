"""From the URLs in a request to the bytes of its images. Nothing here opens a path."""

import asyncio
import base64
import io
from collections.abc import Sequence
from contextlib import suppress

import httpx2

from veridical.errors import ImageError, VeridicalError
from veridical.files.photos import identify
from veridical.server.faults import Fault
from veridical.server.policy import Policy

_FETCH_SECONDS = 20
_USUAL_PORTS = {"http": 80, "https": 443}


class ImageGate:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._hosts = {_host_and_port(host) for host in policy.image_hosts}

    async def gather(self, urls: Sequence[str]) -> list[bytes]:
        """Still compressed, so that a request is small while it waits."""
        policy, files = self._policy, list[bytes]()
        if len(urls) > policy.images:
            raise Fault(400, "too_many_images", f"There are {len(urls)} images, and the limit is {policy.images}.")
        for url in urls:
            if url[:5].lower() == "data:":
                files.append(await asyncio.to_thread(_unpack, url))
            else:
                files.append(await self._fetch(self._listed(url), policy.body_bytes - sum(map(len, files))))
        if files and (pixels := await asyncio.to_thread(sum, map(_pixels, files))) > policy.pixels:
            message = f"The images have {pixels:,} pixels, and the limit is {policy.pixels:,}; resize them."
            raise Fault(400, "too_many_pixels", message)
        return files

    def _listed(self, text: str) -> httpx2.URL:
        """The client's own parser reads the URL, so that the host that is checked is the host that is called."""
        with suppress(httpx2.InvalidURL, UnicodeError):
            url = httpx2.URL(text)
            if url.scheme in _USUAL_PORTS:
                if self._hosts & {(url.host, url.port), (url.host, url.port or _USUAL_PORTS[url.scheme])}:
                    return url
                advice = "send a data URL, or have the operator list the host with --image-host"
                raise Fault(400, "image_host_not_listed", f"Images are not fetched from {url.host}; {advice}.")
        raise ImageError("An image is not a URL that this server reads; send it as data:image/jpeg;base64,...")

    async def _fetch(self, url: httpx2.URL, room: int) -> bytes:
        file = bytearray()
        try:
            async with (
                asyncio.timeout(_FETCH_SECONDS),
                await asyncio.to_thread(httpx2.AsyncClient, timeout=None) as client,  # it loads the certificates
                client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
            ):
                if response.status_code != 200:  # a redirect could lead to any host
                    raise ImageError(f"{url.host} answered {response.status_code}; give the image's own URL.")
                async for chunk in response.aiter_raw():
                    file += chunk
                    if len(file) > room:
                        message = f"The images are over {self._policy.body_bytes:,} bytes; use smaller ones."
                        raise Fault(413, "images_too_large", message)
        except (httpx2.HTTPError, TimeoutError) as error:
            raise ImageError(f"{url.host} gave no image ({type(error).__name__}); check the URL.") from error
        return bytes(file)


def _host_and_port(text: str) -> tuple[str, int | None]:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(f"//{text}")
        if url.host and not set(text) & set("/@?#*"):
            return url.host, url.port
    raise VeridicalError(f"--image-host {text} is not a host; write it as example.com or example.com:8080.")


def _unpack(url: str) -> bytes:
    header, _, payload = url.partition(",")
    if header.lower().endswith(";base64"):
        with suppress(ValueError):
            return base64.b64decode("".join(payload.split()), validate=True)
    raise ImageError("An image's data URL is not valid base64; write it as data:image/jpeg;base64,...")


def _pixels(file: bytes) -> int:
    """By the header alone. Where that is unreadable, the reader will say why before it decodes anything."""
    try:
        width, height = identify(io.BytesIO(file)).size
    except Exception:
        return 0
    return width * height
