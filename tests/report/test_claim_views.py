import re
import unicodedata

from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from veridical.files.photos import open_photo
from veridical.records import Answer, Claim, Failure, Removal
from veridical.report.check_page import render
from veridical.report.marks import Mark, pieces
from veridical.report.terminal import doubts, marked, printable

CLAIMS = [
    Claim("cat", 6, 9, "object", 0.1, True, (500, 100, 1500, 2000)),
    Claim("red cat", 2, 9, "colour", 0.9, False),
    Claim("Tom", 11, 14, "name"),
]
ANSWER = Answer("a.jpg", "A red cat, Tom", risk=0.9, claims=CLAIMS)


@given(st.text(st.characters(exclude_categories=())))
def test_printable_text_has_no_controls_and_encodes(text):
    shown = printable(text)
    assert all(unicodedata.category(char) not in ("Cc", "Cs") or char in "\n\t" for char in shown)
    assert printable(shown) == shown


def test_ordinary_text_is_kept_and_escapes_are_spelt_out():
    assert printable("猫\t[bold]é\r\n\x1b[2J\u202e") == "猫\t[bold]é\n\\x1b[2J\\u202e"


@given(st.text(max_size=9), st.lists(st.builds(Mark, st.integers(-2, 12), st.integers(-2, 12), st.just("doubted"))))
def test_pieces_join_up_whatever_the_spans(text, marks):
    assert "".join(piece.text for piece in pieces(text, marks)) == text


def test_the_terminal_marks_the_right_words_after_an_escape():
    text = marked(Answer(None, "\x1b red cat, Tom", claims=CLAIMS))
    styled = [(text.plain[span.start : span.end], span.style.split()[-1]) for span in text.spans]
    assert styled == [("red ", "red"), ("cat", "red"), ("Tom", "yellow")]


def test_the_page_lists_the_riskiest_first():
    answers = [Answer(f"{risk}.jpg", "x", risk=risk) for risk in (None, 0.0, 0.8, 0.3)]
    assert re.findall(r">(\S+)\.jpg<", render((answer, None) for answer in answers)) == ["0.8", "0.3", "0.0", "None"]


def test_boxes_are_placed_by_the_full_size_and_clipped():
    page = render([(ANSWER, open_photo(Image.new("RGB", (2000, 1000)), longest=100))])
    assert re.search(r"left:25\.0%;top:10\.0%;width:50\.0%;height:90\.0%", page)
    assert [source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/jpeg"]


def test_text_from_models_and_files_stays_text():
    odd = '"><script>\udcff'
    answer = Answer(
        odd, odd, risk=1, claims=[Claim(odd, 0, 9, odd, 1, False, (0, 0, 1, 1))], removed=[Removal(odd, odd, None)]
    )
    page = render([(answer, open_photo(Image.new("RGB", (1, 1)))), (Failure(odd, odd), None)])
    assert b"<script" not in page.encode() and "<del>&#34;&gt;&lt;script&gt;" in page


def test_a_shared_box_bears_the_things_name():
    box = (0, 0, 5, 5)
    claims = [Claim("Two", 0, 3, "count", 0.7, False, box), Claim("cats", 4, 8, "object", 0.1, True, box)]
    page = render([(Answer("a.jpg", "Two cats", claims=claims), open_photo(Image.new("RGB", (9, 9))))])
    assert re.findall(r'class="box (\w+)"[^>]*><span>(\w+)', page) == [("doubted", "cats")]


def test_a_long_removal_shows_the_word_that_it_went_for():
    sentence = "The handle of the spoon is curved, and it appears to be made of a shiny plastic."
    lines = doubts(Answer(None, "", removed=[Removal(sentence, "plastic", 0.3)])).plain.splitlines()
    assert lines[1] == "removed: ...it appears to be made of a shiny plastic. (plastic, 30%)"
    assert "strictness" in lines[2]
