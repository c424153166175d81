import socket
import subprocess
import sys

import httpx2
import openai
import pytest
from PIL import Image

from tests import tiny
from tests.server.launch import PATIENCE, client_of, data_url, png, user

CHAT = "/v1/chat/completions"
JSON = {"Content-Type": "application/json"}
PHOTO = tiny.photo(0)
ASKED = {"messages": [user("Hi", PHOTO)], "max_tokens": 1}


def cause(response):
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return f"{response.status_code} {error['code']} {error['message']}"


def schema(definition):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": definition}}}


REFUSED = {
    "frequency_penalty is not supported": {"frequency_penalty": 0.5},
    "tools is not supported": {"tools": [{"type": "function", "function": {"name": "look"}}]},
    "messages.0.name is not supported": {"messages": [{"role": "user", "content": "Hi", "name": "Ann"}]},
    "'input_audio'": {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
    "temperature:": {"temperature": -1},
    "n:": {"n": 9},
    "stop.0:": {"stop": ""},
    "needs logprobs": {"top_logprobs": 2},
    "the limit is 4096": {"max_completion_tokens": 5000},
    "end with a message from the user": {"messages": [{"role": "assistant", "content": "Hi"}]},
    "only a message from the user": {"messages": [user("Hi", PHOTO) | {"role": "system"}, user("Hi")]},
    "context_length_exceeded": {"messages": [user("z" * 5000)]},
    "100,000 characters": {"messages": [user("z" * 100_001)]},
    "share one detail": {"messages": [user("a", PHOTO, detail="low"), user("b", PHOTO, detail="high")]},
    "too_many_images": {"messages": [user("Hi", *[PHOTO] * 9)]},
    "1,200,000 pixels": {"messages": [user("Hi", *[Image.new("1", (1000, 600))] * 2)]},
    "is damaged": {"messages": [user("Hi", png(PHOTO)[:-200])]},
    "not a whole JPEG": {"messages": [user("Hi", b"words")]},
    "not valid base64": {"messages": [user("Hi", "data:image/png;base64,é!")]},
    "needs an image": {"messages": [user("Hi")], "method": "dlc"},
    "cannot be enforced": schema({"type": "banana"}),
    "give both or neither": {"response_format": {"type": "json_schema"}},
    "Unknown method 'magic'": {"method": "magic"},
    "dlc, which is not in use": {"settings": {"dlc.alpha": 1}},
    "dlc.alpha cannot be": {"method": "dlc", "settings": {"dlc.alpha": "much"}},
    "grounded.detector cannot be set": {"method": "grounded", "settings": {"grounded.detector": "other"}},
    "dlc.scorer cannot be set": {"method": "dlc", "settings": {"dlc.preset": "paper"}},
    "has no preset": {"method": "dlc", "settings": {"dlc.preset": 3}},
    "settings.dlc.preset": {"method": "dlc", "settings": {"dlc.preset": []}},
    "a request's limit is 16": {"method": "opera", "settings": {"opera.beams": 17}},
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_request_gets_400_and_its_cause(server, reason, stream):
    said = cause(server.http.post(CHAT, json=ASKED | REFUSED[reason] | {"stream": stream}))
    assert said.startswith("400") and reason in said


def test_options_that_ask_for_nothing_are_let_in(server):
    idle = {"frequency_penalty": 0.0, "tools": [], "logit_bias": None, "store": False, "user": "ann", "stop": None}
    assert server.http.post(CHAT, json=ASKED | idle).status_code == 200


def test_unknown_models_routes_and_bodies(server):
    with pytest.raises(openai.NotFoundError, match="has one model"):
        server.client.chat.completions.create(model="another", **ASKED)
    assert cause(server.http.get("/docs")).startswith("404")
    assert cause(server.http.get(CHAT)).startswith("405")
    for body in (b"", b"{", b"[]", b"\xff", b"[" * 5000, b'{"messages": [{"role": "user", "content": "\\ud800"}]}'):
        assert cause(server.http.post(CHAT, content=body, headers=JSON)).startswith("400")
    assert "text: Field required" in cause(server.http.post("/v1/check", json={"image": data_url(PHOTO)}))


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_an_oversized_body_is_refused_with_or_without_its_length(server, connection):
    for body in (bytes(8_000_000), iter([bytes(100_000)] * 80)):
        response = server.http.post(CHAT, content=body, headers=JSON | {"Connection": connection})
        assert cause(response).startswith("413 body_too_large The body is over 1,000,000 bytes")


def test_no_file_that_a_request_names_is_read_or_run(server, tmp_path):
    PHOTO.save(photo := tmp_path / "photo.png")
    (code := tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for url in (str(photo), photo.as_uri()):
        assert "not a URL that this server reads" in cause(server.http.post(CHAT, json={"messages": [user("", url)]}))
        assert "not a URL" in cause(server.http.post("/v1/check", json={"image": url, "text": "A cat."}))
    assert "Unknown method" in cause(server.http.post(CHAT, json=ASKED | {"method": f"{code}:Mine"}))
    ruled = {"image": data_url(PHOTO), "text": "A cat.", "settings": {"grounded.rule": str(code)}}
    assert "cannot be set" in cause(server.http.post("/v1/check", json=ruled))
    assert not (tmp_path / "ran").exists()


def test_images_are_fetched_from_listed_hosts_only(server, locked, album):
    def post(url, to=server):
        return to.http.post(CHAT, json={"messages": [user("Hi", url)]})

    album.paths.clear()
    fetched, sent = (post(image).json()["choices"][0]["message"] for image in (f"http://{album.address}/photo", PHOTO))
    assert fetched == sent
    assert "answered 302" in cause(post(f"http://{album.address}/moved"))
    assert cause(post(f"http://{album.address}/huge")).startswith("413")
    for url in (f"http://localhost:{album.server_port}/photo", f"{server.url}/sample.png"):  # another name or port
        assert "--image-host" in cause(post(url))
    assert "--image-host" in cause(post(f"http://{album.address}/photo", locked))
    assert not server.http.post(CHAT, json=ASKED | schema({"$ref": f"http://{album.address}/schema"})).is_success
    assert album.paths == ["/photo", "/moved", "/huge"]


def test_other_sites_cannot_drive_it(server):
    def post(**headers):
        return server.http.post(CHAT, json=ASKED, headers={name.replace("_", "-"): v for name, v in headers.items()})

    assert post(Origin=server.url).status_code == post(Sec_Fetch_Site="same-origin").status_code == 200
    for refused in (post(Origin="http://other.test"), post(Origin="null"), post(Sec_Fetch_Site="same-site")):
        assert cause(refused).startswith("403 cross_origin")
    assert cause(post(Host="other.test", Origin="http://other.test")).startswith("403 unknown_host")
    assert cause(post(Content_Type="text/plain")).startswith("415")
    assert "frame-ancestors 'none'" in server.http.get("/").headers["content-security-policy"]


def test_a_key_guards_all_but_health_and_the_page(locked):
    with pytest.raises(openai.AuthenticationError):
        client_of(locked.url, "wrong").chat.completions.create(model="veridical", **ASKED)
    with httpx2.Client(base_url=locked.url, timeout=PATIENCE, trust_env=False) as keyless:
        statuses = [keyless.get(path).status_code for path in ("/health", "/", "/metrics", "/v1/models")]
        assert statuses == [200, 200, 401, 401]
        assert keyless.get("/metrics", headers={"Authorization": b"Bearer \xe9"}).status_code == 401
    assert locked.http.post(CHAT, json=ASKED, headers={"Host": "any.test"}).status_code == 200


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--host", "0.0.0.0"], "add --api-key"),
        (["--api-key", ""], "key is empty"),
        (["--image-host", "https://photos.test/"], "is not a host"),
        (["--token-limit", 100], "above --token-limit"),
        (["--set", "grounded.strictness=2"], "grounded.strictness cannot be"),
        (["--set", "magic.power=2"], "not in use"),
        ([], "choose another --host or --port"),
    ],
)
def test_the_operators_mistakes_come_before_the_model_loads(command, options, reason):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, errors = command("serve", "--port", taken.getsockname()[1], "--model", "absent", *options)
    assert (status, reason in errors) == (2, True)


def test_help_imports_no_server():
    probe = "import sys, veridical.cli.main; print({'fastapi', 'uvicorn', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
