import numpy as np
import pytest

from veridical.errors import VeridicalError
from veridical.evaluation.benchmark import Response, open_benchmark

ANNOTATIONS = [
    {"type": "generative", "truth": ["road", "grass", "dog"], "hallu": ["cloud", "bin"]},
    {"type": "generative", "truth": ["dog"], "hallu": ["cloud"]},
    {"type": "discriminative-hallucination", "truth": "no"},
    {"type": "discriminative-attribute-state", "truth": "yes"},
    {"type": "discriminative-attribute-number", "truth": "no"},
    {"type": "relation", "truth": "no"},
]


@pytest.fixture
def amber(save):
    associates = {"road": ["ground"], "grass": ["ground"], "bin": ["can"]}
    save("amber/annotations.json", [{"id": n, **row} for n, row in enumerate(ANNOTATIONS, 1)])
    save("amber/query/query_all.json", [{"id": n, "image": f"A_{n % 2}.jpg", "query": "?"} for n in range(1, 7)])
    save("amber/relation.json", associates | {name: [] for name in ("dog", "cloud", "sign", "puppy")})
    return save("amber/safe_words.txt", "sign\n").parent


def test_a_worked_case(amber, save, score):
    said = ["Two dogs can be seen on the ground by a sign, a trash can and a puppy.", "A dog.", "No", "No", "No", "No."]
    result = score("amber", save("a.json", [{"id": n, "response": r} for n, r in enumerate(said, 1)]), "--data", amber)
    # Nouns: dog, ground (covers the road only), sign (always safe), can and puppy (false); then dog.
    expected = {"chair": 2 / 6, "cover": 3 / 4, "hal": 1 / 2, "cog": 1 / 3}
    # "No" is the positive class, and "No." is no answer.
    expected |= {"accuracy": 2 / 4, "precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3, "score": 2 / 3}
    expected |= {"existence_accuracy": 1, "attribute_accuracy": 1 / 2, "state_accuracy": 0, "relation_accuracy": 0}
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert not result["official"] and "misreads: 1 of 4" in result["notes"][-1]


def test_the_users_word_vectors_excuse_a_near_synonym(amber, save, score):
    words = pytest.importorskip("spacy.vocab", reason="AMBER's word vectors are read with spaCy").Vocab()
    for word, vector in {"dog": [1, 0], "puppy": [0.9, 0.1], "cloud": [0, 1]}.items():
        words.set_vector(word, np.array(vector, np.float32))
    words.to_disk(amber / "vocab")
    result = score("amber", save("a.json", [{"id": 2, "response": "A puppy and a cloud."}]), "--data", amber)
    assert (result["chair"], result["cover"], result["cog"]) == (0.5, 1, 1)


def test_a_missing_file_is_named(amber):
    (amber / "annotations.json").unlink()
    with pytest.raises(VeridicalError, match=r"no annotations\.json"):
        open_benchmark("amber", [amber]).items()


def test_always_no_on_the_published_files(data):
    amber = open_benchmark("amber", [data / "amber"], split="discriminative")
    scores = amber.score(Response(item, "No") for item in amber.items())
    assert len(amber.items()) == 14216
    figures = [scores.value(f"{group}_accuracy") for group in ("existence", "attribute", "relation")]
    assert figures == pytest.approx([1, 0.5, 689 / 1664])
