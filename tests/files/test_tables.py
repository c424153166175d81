import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veridical.errors import VeridicalError
from veridical.files.tables import columns_of, read_rows, write_csv

ROWS = [{"image": "a.jpg", "text": "A cat, asleep"}, {"image": "é.jpg", "text": "Two; dogs"}]
LINES = [json.dumps(row) for row in ROWS]


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_rows(tmp_path / name, ("image", "text"), aliases={"caption": "text"}))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\n".join(LINES)),
        ("a.json", "\ufeff\r\n" + "\r\n\r\n".join(LINES) + "\r\n"),
        ("a.jsonl", json.dumps(ROWS)),
        ("a.JSON", json.dumps(ROWS, indent=2)),
        ("a.json", json.dumps({"info": [{"year": 1}], "annotations": ROWS}, indent=1)),
        ("a.txt", "\n".join(LINES)),
        ("a.csv", '\ufeffImage , TEXT\r\n\r\na.jpg, "A cat, asleep"\r\n,\r\né.jpg,Two; dogs\r\n'),
        ("a.csv", 'sep=;\nimage;text;\na.jpg;A cat, asleep;\né.jpg;"Two; dogs";\n'),
        ("a.csv", 'My captions,\n,\nimage,text\na.jpg,"A cat, asleep"\nimage,text\né.jpg,Two; dogs'),
        ("a.tsv", "image\ttext\ra.jpg\tA cat, asleep\ré.jpg\tTwo; dogs\r"),
    ],
)
def test_forms_that_people_save(tmp_path, name, content):
    assert read(tmp_path, name, content) == ROWS


def test_one_object_is_one_row_even_with_a_list_inside(tmp_path):
    record = {"image": "a.jpg", "text": "A cat", "claims": [{"text": "cat", "image": "x"}]}
    assert read(tmp_path, "a.json", json.dumps(record, indent=1)) == [record]


def test_an_alias_fills_our_column(tmp_path):
    assert read(tmp_path, "a.csv", "image,Caption\na.jpg,A cat")[0]["text"] == "A cat"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", f'{LINES[0]}\n\n{{"image": \n', "line 3: not valid JSON"),
        ("a.json", '\n[\n\n{"image": 1,,}]', "line 4: not valid JSON"),
        ("a.jsonl", f'{LINES[0]}\n{{"image": "b"}}', "line 2: no 'text' or 'caption'"),
        ("a.json", '["a.jpg"]', "item 1: expected an object"),
        ("a.csv", "photo,text\na,b", "header has no 'image'"),
        ("a.csv", 'image,text\na,"x\ny"\nb,A cat, asleep', "line 4: more cells"),
        ("a.csv", 'image,text\na,"open\nb,c\n', "line 2: not valid CSV"),
        ("a.csv", "image,text,Text\na,b,c", "two columns"),
        ("a.csv", "image,text\né,b".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_errors_name_the_place(tmp_path, name, content, message):
    with pytest.raises(VeridicalError, match=message):
        read(tmp_path, name, content)


texts = st.text(st.sampled_from("ab é猫,;|\t\r\n\"'=+-@\u2028{}"), max_size=8)


@given(st.lists(st.fixed_dictionaries({"image": st.just("x"), "text": texts}), min_size=1, max_size=4))
def test_any_text_survives_csv_and_jsonl(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("table")
    write_csv(folder / "a.csv", rows)
    assert list(read_rows(folder / "a.csv")) == rows
    assert read(folder, "a.jsonl", "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)) == rows


def test_csv_defuses_formulas_keeps_numbers_and_overwrites_nothing(tmp_path):
    write_csv(tmp_path / "a.csv", [{"text": "=1+1", "risk": -0.5, "box": [1, 2]}])
    with pytest.raises(VeridicalError, match="already exists"):
        write_csv(tmp_path / "a.csv", ROWS)
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()[1] == '"\'=1+1",-0.5,"[1, 2]"'


def test_csv_has_every_rows_columns_whether_held_or_streamed(tmp_path):
    rows = [{"image": "bad\udcff.jpg", "error": "empty"}, {"image": "a.jpg", "text": "A cat"}]
    write_csv(tmp_path / "held.csv", iter(rows))
    write_csv(tmp_path / "streamed.csv", iter(rows), columns=columns_of(rows))
    expected = '\ufeff"image","error","text"\r\n"bad\\udcff.jpg","empty",""\r\n"a.jpg","","A cat"\r\n'
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {expected.encode()}
