import json
import shutil
from collections import Counter, defaultdict

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.scaffold.conftest import CLASSES
from tests.tiny import photo
from veridical.errors import VeridicalError
from veridical.scaffold.building import Build
from veridical.scaffold.dataset import ANNOTATIONS, CHAT_FILES, read_records
from veridical.scaffold.labels import reader_for
from veridical.scaffold.labels.phrasing import WORDINGS, denied_in
from veridical.scaffold.labels.scene import Kind, Thing
from veridical.scaffold.records import FALSE_PREMISE, FRAME, SPLITS


@pytest.fixture(scope="module")
def built(shop, tmp_path_factory):
    out = tmp_path_factory.mktemp("built")
    Build(shop / "images", shop / "boxes.json", val=0.2, test=0.3).write(out)
    return out


def everything(folder):
    return read_records(folder / ANNOTATIONS, "test", whole_file=True)


def test_every_record_is_true_of_its_boxes(built, shop):
    boxes = defaultdict(lambda: defaultdict(list))
    for note in json.loads((shop / "boxes.json").read_text())["annotations"]:
        boxes[str(note["image_id"])][CLASSES[note["category_id"]].lower().replace("_", " ")].append(note["bbox"][0])
    checked = Counter()
    for record in everything(built):
        own, note, answer = dict(boxes[record.image_id]), record.annotation, record.qa.answer
        assert not list(note.faults()) and set(note.key_objects) - {FRAME} <= set(own)
        for subject, predicate, other in note.triples:
            if predicate in ("left_of", "right_of"):
                first, second = (subject, other) if predicate == "left_of" else (other, subject)
                assert max(own[first]) < min(own[second])
                checked["relation"] += 1
        if absent := denied_in(answer):
            assert absent not in own and absent in record.qa.question.lower()
            checked["absent"] += 1
        if answer.isdigit():
            assert int(answer) == len(own[note.key_objects[0]])
            checked["count"] += 1
    assert min(checked[kind] for kind in ("relation", "absent", "count")) > 5


def test_the_text_alone_gives_nothing_away(built):
    by_text = defaultdict(Counter)
    for record in everything(built):
        false = record.qa.category == FALSE_PREMISE or record.qa.answer.startswith("No, there")
        by_text[record.split, record.qa.text][false] += 1
    assert all(counts[True] == counts[False] for counts in by_text.values())
    answers = Counter(record.qa.answer for record in everything(built))
    for first, second in (("left", "right"), ("1", "2")):
        assert 0.5 < answers[first] / answers[second] < 2


def test_splits_share_no_photo_and_the_test_has_its_own_wordings(built):
    train, val, test = (read_records(built, split) for split in SPLITS)
    photos = [{record.image for record in records} for records in (train, val, test)]
    assert sum(map(len, photos)) == len(set.union(*photos))
    assert not {record.qa.question for record in train} & {record.qa.question for record in test}
    assert not any(set(lists["train"]) & set(lists.get("test", ())) for lists in WORDINGS.values())


def test_copies_of_a_photo_stay_in_one_split(tmp_path):
    from veridical.scaffold.records import Source
    from veridical.scaffold.splitting import assign_splits

    for number in range(40):
        photo(number // 2).save(tmp_path / f"{number}.png")
    sources = [Source(str(n), tmp_path / f"{n}.png", "photos", str(n)) for n in range(40)]
    splits = assign_splits(sources, 0.3, 0.3, 0, {})
    assert all(splits[str(n)] == splits[str(n + 1)] for n in range(0, 40, 2)) and len(set(splits.values())) == 3


def test_a_rebuild_with_more_photos_moves_none_into_the_test(shop, tmp_path):
    shutil.copytree(shop / "images", tmp_path / "images", ignore=shutil.ignore_patterns("p1*"))
    build = Build(tmp_path / "images", shop / "boxes.json", test=0.3)
    build.write(tmp_path / "out")
    trained = {record.image for record in read_records(tmp_path / "out", "train")}
    shutil.copytree(shop / "images", tmp_path / "images", dirs_exist_ok=True)
    build.write(tmp_path / "out")
    assert not trained & {record.image for record in read_records(tmp_path / "out", "test")}
    with pytest.raises(VeridicalError, match="does not exist"):
        Build(tmp_path / "images", shop / "misspelt.json").write(tmp_path / "out", overwrite=True)
    assert read_records(tmp_path / "out", "train")


def test_chat_files_alone_give_the_same_questions(built, tmp_path):
    (tmp_path / CHAT_FILES["train"]).write_bytes((built / CHAT_FILES["train"]).read_bytes())
    ours, theirs = (
        [(r.image, r.qa.text, r.qa.answer, r.annotation) for r in read_records(f, "train")] for f in (built, tmp_path)
    )
    assert ours == theirs


def test_rows_like_the_papers_samples_are_read_and_moved_photos_found(tmp_path):
    (tmp_path / "here/city").mkdir(parents=True)
    photo(0).save(tmp_path / "here/city/a.png")
    qa = {"id": 1, "type": "multi_select", "question": "Which?", "options": ["A) x", "B) y"], "answer": "B, A"}
    chain = ["[Perception]: p", "[Relation]: r", "[Logic]: l", "[Conclusion]: c"]
    note = {"key_objects": ["x"], "scene_graph": ["x --next to--> sink "], "reasoning_chain": chain}
    row = {"image_id": 7, "split": "test", "image": "/their/disk/city/a.png", "qa": qa, "annotation": note}
    (tmp_path / "a.jsonl").write_text(json.dumps(row) + "\n" + json.dumps(row) + "\n")
    record, _ = read_records(tmp_path / "a.jsonl", "test", tmp_path / "here")
    assert (record.qa.answer, record.annotation.triples) == ("A,B", [("x", "next to", "sink")])
    with pytest.raises(VeridicalError, match="--images"):
        read_records(tmp_path / "a.jsonl", "test")
    (tmp_path / "a.jsonl").write_text(json.dumps(row) + "\n" + json.dumps(row | {"qa": qa | {"answer": "D"}}))
    with pytest.raises(VeridicalError, match=r"line 2.*none of the options"):
        read_records(tmp_path / "a.jsonl", "test")


def test_yolo_gives_the_scenes_that_coco_gives(shop, tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "data.yaml").write_text(f"names: {CLASSES}")
    for note in json.loads((shop / "boxes.json").read_text())["annotations"]:
        x, y, width, height = note["bbox"]
        with (tmp_path / "labels" / f"p{note['image_id']}.txt").open("a") as file:
            print(
                note["category_id"], (x + width / 2) / 100, (y + height / 2) / 80, width / 100, height / 80, file=file
            )
    photos = sorted((shop / "images").iterdir())
    for labels in (tmp_path / "data.yaml", tmp_path / "labels"):
        yolo, coco = reader_for(labels, photos), reader_for(shop / "boxes.json", photos)
        for path in photos:
            for ours, theirs in zip(yolo(path).things, coco(path).things, strict=True):
                assert (ours.name, ours.box) == (theirs.name, pytest.approx(theirs.box))
    (tmp_path / "images").mkdir()
    photo(0).save(tmp_path / "images/p1.png")
    assert yolo(shop / "images/p1.png") is None  # that file is another photo's
    (tmp_path / "labels/p0.txt").write_text("0 50 40 22 30")
    with pytest.raises(VeridicalError, match="from 0 to 1"):
        yolo(photos[0])


def test_cityscapes_counts_instances_but_no_group(tmp_path):
    ids = np.full((40, 80), 7, np.uint16)
    ids[5:15, 2:12], ids[20:30, 2:12], ids[5:15, 40:50], ids[20:30, 60:70] = 24000, 25000, 26000, 26
    (tmp_path / "gtFine/ulm").mkdir(parents=True)
    Image.fromarray(ids).save(tmp_path / "gtFine/ulm/ulm_000001_000019_gtFine_instanceIds.png")
    path = tmp_path / "ulm_000001_000019_leftImg8bit.png"
    scene = reader_for(tmp_path / "gtFine", [path])(path)
    assert {name: kind.count for name, kind in scene.kinds.items()} == {"person": 2, "car": None}
    assert scene.kinds["person"].relations_to(scene.kinds["car"]) == ["left_of"]
    assert scene.source.group_id == "ulm_000001"


def test_hypersim_gives_depth_and_never_calls_a_prop_absent(tmp_path):
    classes, instances, depth = np.ones((30, 40), np.int16), np.full((30, 40), -1), np.full((30, 40), 9.0, np.float16)
    for area, values in ((np.s_[10:25, 5:20], (5, 1, 2)), (np.s_[5:15, 15:35], (6, 2, 5))):
        classes[area], instances[area], depth[area] = values
    depth[12, 6] = np.nan
    maps = tmp_path / "ai_001_002/images/scene_cam_00_geometry_hdf5"
    maps.mkdir(parents=True)
    for kind, values in {"semantic": classes, "semantic_instance": instances, "depth_meters": depth}.items():
        with h5py.File(maps / f"frame.0003.{kind}.hdf5", "w") as file:
            file["dataset"] = values
    path = maps.parent / "scene_cam_00_final_preview/frame.0003.tonemap.jpg"
    scene = reader_for(tmp_path, [path])(path)
    assert scene.kinds["sofa"].relations_to(scene.kinds["chair"]) == ["behind"]
    assert scene.lacks("bed") and not scene.lacks("towel") and scene.source.group_id == "ai_001_002"


def test_overlapping_boxes_give_no_relation_and_crowds_no_count():
    def kind(*boxes, crowd=False):
        return Kind("a", [Thing("a", box, 0.05, crowd) for box in boxes])

    left, middle, right = (0, 0, 0.3, 0.5), (0.25, 0.2, 0.6, 0.9), (0.7, 0, 1, 0.5)
    assert kind(left).relations_to(kind(middle)) == kind(left, right).relations_to(kind(middle)) == []
    assert kind(right).relations_to(kind(left, middle)) == ["right_of"]
    assert (kind(left, right).count, kind(left, crowd=True).count, kind(left, left).count) == (2, None, None)


def test_derived_relations_agree_with_people(data):
    photos = [path for folder in ("fit", "eval") for path in (data / "coco" / folder).iterdir()]
    read, by_name = reader_for(data / "coco/annotations/instances_val2017.json", photos), {p.name: p for p in photos}
    sides, agreed = {"at the left side of": "left_of", "at the right side of": "right_of", "left of": "left_of"}, []
    for row in map(json.loads, (data / "scenes/vsr_statements.jsonl").read_text().splitlines()):
        if row["relation"] in sides and row["image"] in by_name:
            kinds = read(by_name[row["image"]]).kinds
            first, second = (kinds[name] for name in row["caption"][4:-1].split(f" is {row['relation']} the "))
            if derived := set(first.relations_to(second)) & set(sides.values()):
                agreed.append((sides[row["relation"]] in derived) == bool(row["label"]))
    assert agreed and all(agreed)


def test_build_reports_and_keeps_a_users_files(command, shop, tmp_path):
    arguments = [
        "scaffold",
        "build",
        "--images",
        shop / "images",
        "--annotations",
        shop / "boxes.json",
        "--out",
        tmp_path,
    ]
    (tmp_path / "summary.json").write_text("mine")
    assert command(*arguments)[0] == 2 and (tmp_path / "summary.json").read_text() == "mine"
    status, printed, _ = command(*arguments, "--overwrite")
    first = (tmp_path / ANNOTATIONS).read_bytes()
    assert status == 0 and FALSE_PREMISE in printed and "<img" in (tmp_path / "samples.html").read_text()
    assert command(*arguments)[0] == 0 and (tmp_path / ANNOTATIONS).read_bytes() == first
    assert "seed was 0 and is now 1" in command(*arguments, "--seed", 1)[2]
