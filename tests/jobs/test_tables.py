"""Each job's reader, on tables as people save them."""

import json

import pytest

from veridical.diffusion.questions import read_questions
from veridical.errors import VeridicalError
from veridical.jobs.caption import list_tasks
from veridical.jobs.check import read_texts
from veridical.scaffold.teacher import own_rows

ROW = {"id": 7, "image": "139.jpg", "question": "A cat, or a café?", "text": "A cat; asleep.", "answer": "cat"}
FORMS = {
    "marked.jsonl": f"\ufeff\r\n{json.dumps(ROW)}\r\n\r\n",
    "upper.json": json.dumps([{name.upper(): str(value) for name, value in ROW.items()}], indent=1),
    "commas.csv": 'id,image,question,text,answer\n\n7,139.jpg,"A cat, or a café?",A cat; asleep.,cat',
    "excel.csv": '\ufeffID;Image;Question;Text;Answer\r\n7;139.jpg;A cat, or a café?;"A cat; asleep.";cat\r\n;;;;\r\n',
}


@pytest.fixture
def save(tmp_path):
    for name in ("139.jpg", "train/1.jpg", "val/1.jpg", "val/2.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", FORMS)
def test_every_reader_takes_every_form(save, tmp_path, name):
    table, photo = save(FORMS[name], name), tmp_path / "139.jpg"
    (task,), (text,), (question,) = list_tasks([table], "Describe."), read_texts(table, tmp_path), read_questions(table)
    assert (task.image, task.prompt, str(task.id)) == (photo, ROW["question"], "7")
    assert (text.photo, text.text, str(text.id)) == (photo, ROW["text"], "7")
    assert (question.text, question.id) == (ROW["question"], "7")
    assert [own.question for own in own_rows.read_questions(table, tmp_path)[photo]] == [ROW["question"]]


@pytest.mark.parametrize(
    ("name", "photo"),
    [
        *((name, "139.jpg") for name in (139, 139.0, "000139")),
        ("2", "val/2.jpg"),
        ("elsewhere/139", "139.jpg"),
        ("train/1", "train/1.jpg"),
        ("val\\1", "val/1.jpg"),
        ("train/2", "train/2"),  # missing, so it gets an error row
        (140, "140"),
    ],
)
def test_an_id_finds_its_own_photo_and_no_other(save, tmp_path, name, photo):
    table = save(json.dumps({"image_id": name, "caption": "A cat."}), "table.jsonl")
    assert [text.photo for text in read_texts(table, tmp_path)] == [tmp_path / photo]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("1,A cat.", "could be"), (" ,A cat.", "no photo is named"), ("139," + "z" * 100_001, "100,000 characters")],
    ids=["ambiguous", "unnamed", "long"],
)
def test_a_faulty_row_is_refused_as_the_table_is_read(save, tmp_path, row, cause):
    with pytest.raises(VeridicalError, match=f"line 2: .*{cause}"):
        read_texts(save(f"image,text\n{row}\n"), tmp_path)


def test_an_empty_table_is_not_called_a_folder(save):
    with pytest.raises(VeridicalError, match="give a table"):
        list_tasks([save("image,prompt\n")], "Describe.")
