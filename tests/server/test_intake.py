import asyncio
import json
from unittest.mock import Mock

from tests import tiny
from tests.server.launch import user
from veridical import api
from veridical.server.images import ImageGate
from veridical.server.intake import Intake
from veridical.server.menu import Menu
from veridical.server.policy import Policy
from veridical.server.protocol import ChatRequest


def test_choices_decode_their_images_once_and_only_when_they_run(wrap, monkeypatch):
    monkeypatch.setattr(api, "open_photo", reader := Mock(wraps=api.open_photo))
    vlm, options = wrap(detail="low"), api.make_options(method="plain", max_tokens=1)
    intake = Intake(vlm, Menu("plain", {}), ImageGate(Policy()), options, seed=0, token_limit=9)
    request = ChatRequest.read(json.dumps({"messages": [user("Hi", tiny.photo(0), tiny.photo(1))], "n": 4}).encode())
    flows = asyncio.run(intake.chat(request))
    assert reader.call_count == 0
    assert (len(list(vlm.scheduler.map(flows))), reader.call_count) == (4, 2)
