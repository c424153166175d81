import hashlib
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from tests.chat_server import serving
from veridical.errors import VeridicalError
from veridical.evaluation.downloads import Download, fetch

CHECKSUM = hashlib.sha256(b"words").hexdigest()


@pytest.fixture
def publisher(save):
    folder = save("published/list.txt", "words").parent
    with serving(partial(SimpleHTTPRequestHandler, directory=folder)) as url:
        yield folder, url


def pack(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, name)


def test_a_file_is_fetched_once_and_a_changed_copy_is_kept(publisher, tmp_path):
    folder, url = publisher
    download = Download(f"{url}/list.txt", CHECKSUM)
    (path,) = fetch(download, tmp_path / "out")
    (folder / "list.txt").unlink()
    assert fetch(download, tmp_path / "out") == [path] and path.read_text() == "words"
    path.write_text("mine")
    with pytest.raises(VeridicalError, match="differs from the published"):
        fetch(download, tmp_path / "out")
    assert path.read_text() == "mine"


@pytest.mark.parametrize(("name", "message"), [("list.txt", "not the file that we know"), ("gone.txt", "404")])
def test_a_wrong_or_missing_file_leaves_nothing(publisher, tmp_path, name, message):
    with pytest.raises(VeridicalError, match=message):
        fetch(Download(f"{publisher[1]}/{name}", "0" * 64), tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_an_archive_gives_the_wanted_members_inside_the_folder(publisher, tmp_path):
    folder, url = publisher
    pack(folder / "all.zip", "a/wanted.json", "a/other.json", "../outside.txt")
    fetch(Download(f"{url}/all.zip", members=("a/wanted.json",)), tmp_path / "out")
    assert [path.name for path in (tmp_path / "out/a").iterdir()] == ["wanted.json"]
    with pytest.raises(VeridicalError, match="outside"):
        fetch(Download(f"{url}/all.zip"), tmp_path / "out")
    assert not (tmp_path / "outside.txt").exists()


def test_an_archive_that_is_damaged_inside_is_named(publisher, tmp_path):
    folder, url = publisher
    with zipfile.ZipFile(folder / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "words" * 50)
    head, name, rest = (folder / "all.zip").read_bytes().partition(b"a.txt")
    (folder / "all.zip").write_bytes(head + name + b"\xff" + rest[1:])
    with pytest.raises(VeridicalError, match="delete it and fetch it again"):
        fetch(Download(f"{url}/all.zip"), tmp_path / "out")
    assert not (tmp_path / "out/a.txt").exists()


def test_the_command_takes_photos_only_when_asked(publisher, save, tmp_path, veridical):
    folder, url = publisher
    save("published/response_template.json", [])
    save("published/eval_gpt4.py", "")
    pack(folder / "test_data.zip", "images/1.jpg")
    words = ("data", "get", "mmhal", "--mirror", url, "--out", tmp_path / "out")
    assert veridical(*words).strip() == str(tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 2
    veridical(*words, "--photos")
    assert (tmp_path / "out/images/1.jpg").exists()


@pytest.mark.parametrize(("name", "message"), [("mme", "academic use"), ("chiar", "choose from amber, chair, mme")])
def test_what_cannot_be_fetched_says_what_to_do(veridical, name, message):
    with pytest.raises(VeridicalError, match=message):
        veridical("data", "get", name)


def test_pinned_checksums_match_the_published_files(data, tmp_path, veridical):
    with serving(partial(SimpleHTTPRequestHandler, directory=data / "pope/official")) as url:
        veridical("data", "get", "pope", "--mirror", url, "--out", tmp_path)
    assert len(list(tmp_path.iterdir())) == 3
