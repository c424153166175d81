"""Gives each word its part of speech, by rules made for descriptions of photos.

A tagger trained on news reads "train tracks" as a noun and a verb, and "a bear" as a verb. These rules go left to right,
and use agreement and whether the clause has its verb yet.
"""

import re

from veridical.grounding.language.inflection import is_compound, is_plural, singular
from veridical.grounding.language.lexicon import GRAMMAR, THINGS, readings, usual_tags
from veridical.grounding.language.things import is_listed_thing
from veridical.grounding.language.tokens import FINITE, Tag, Token, Tokens, tokenize

_OPENS_PHRASE = (Tag.DETERMINER, Tag.NUMBER, Tag.POSSESSIVE, Tag.ADJECTIVE)
_OPENS_OBJECT = (Tag.DETERMINER, Tag.NUMBER, Tag.PRONOUN, Tag.QUOTE)
_ADJECTIVE_ENDING = re.compile(
    r"(?:ous|ful|less|ish|able|ible|esque|ic|ive|-like|-style|-up|-down|-free|-in|-on|-out)$"
)
_LOOKAHEAD = 14


def _lexical_tag(word: str) -> Tag:
    """The likeliest tag out of context."""
    known, one = readings(word), singular(word)
    if word in GRAMMAR["adjectives"] or word in GRAMMAR["colors"]:
        return Tag.ADJECTIVE
    if (
        one in GRAMMAR["photo_nouns"]
        or word in GRAMMAR["photo_nouns"]
        or one in GRAMMAR["ing_nouns"]
        or is_listed_thing(one)
    ):
        return Tag.NOUN
    if "-" in word:
        last = word.rpartition("-")[2]
        is_noun = known.nouns or (_lexical_tag(last) is Tag.NOUN and not _ADJECTIVE_ENDING.search(word))
        return Tag.NOUN if is_noun and not known.usual.startswith("JJ") else Tag.ADJECTIVE
    if word.endswith("ing") and (known.verb or not known.nouns):
        return Tag.ING if known.verb or not known.adjective else Tag.ADJECTIVE
    if known.usual in ("VBD", "VBN") or (word.endswith("ed") and known.verb != word and not known.nouns):
        return Tag.ED
    for prefix, tag in (("NN", Tag.NOUN), ("JJ", Tag.ADJECTIVE), ("RB", Tag.ADVERB), ("VB", Tag.VERB)):
        if known.usual.startswith(prefix):
            return tag
    if known.nouns:
        return Tag.NOUN
    if known.adjective or _ADJECTIVE_ENDING.search(word):
        return Tag.ADJECTIVE
    return Tag.VERB if known.verb else Tag.ADVERB if word.endswith("ly") else Tag.NOUN


def _mark_names(tokens: Tokens) -> None:
    words = [token for token in tokens if token.text[0].isalpha()]
    if len(words) > 1 and all(token.text[0].isupper() for token in words if token.tag is Tag.OPEN):
        return  # a heading, or shouting
    label_end = next((index for index, token in enumerate(tokens[:7]) if token.word == ":"), 0)
    if any(token.tag in FINITE or (token.tag is Tag.OPEN and token.text.islower()) for token in tokens[:label_end]):
        label_end = 0
    for index, token in enumerate(tokens):
        if (
            token.tag is not Tag.OPEN
            or token.text.islower()
            or token.word in GRAMMAR["common_capitals"]
            or index < label_end
        ):
            continue
        usual, after = usual_tags().get(token.text, ""), tokens.at(index + 1)
        if is_compound(token.word, after.word) or (usual == "JJ" and not after.text.istitle()):
            continue
        opens = tokens.at(index - 1).tag is Tag.MARK and tokens.at(index - 1).word != "("
        if not opens or (usual == "NNP" and not readings(token.word).known):
            token.tag = Tag.NAME


class _Tagger:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.likely = [_lexical_tag(token.word) if token.tag is Tag.OPEN else token.tag for token in tokens]
        self.has_verb = False  # in the current clause
        self.determiner = ""  # of the current noun phrase

    def run(self) -> None:
        for index, token in enumerate(self.tokens):
            token.tag = self._open_tag(index) if token.tag is Tag.OPEN else self._closed_tag(index)
            opens_clause = token.word in ("and", "but", "as") and self.tokens.at(index - 1).tag is Tag.COMMA
            if token.tag in FINITE:
                self.has_verb = True
            elif token.tag in (Tag.SUBORDINATOR, Tag.RELATIVE) or token.word in (";", ":") or opens_clause:
                self.has_verb = False
            if token.tag in (Tag.DETERMINER, Tag.NUMBER):
                self.determiner = token.word
            elif token.tag not in (Tag.ADJECTIVE, Tag.NOUN, Tag.NAME, Tag.ADVERB) or token.word in ("few", "dozen"):
                self.determiner = ""

    def _likely(self, index: int) -> Tag:
        return self.likely[index] if index < len(self.likely) else Tag.MARK

    def _noun_follows(self, index: int) -> bool:
        """Whether the word can be one of a run of modifiers that leads to a noun."""
        for ahead in range(index + 1, index + _LOOKAHEAD):
            tag, word = self._likely(ahead), self.tokens.at(ahead).word
            if tag in (Tag.NOUN, Tag.NAME) or (ahead == index + 1 and is_compound(self.tokens[index].word, word)):
                return True
            joins = tag in (Tag.COMMA, Tag.CONJUNCTION) and self._likely(ahead + 1) in (
                Tag.ADJECTIVE,
                Tag.CONJUNCTION,
                Tag.ED,
            )
            if tag not in (Tag.ADJECTIVE, Tag.ED, Tag.ING) and not joins:
                return False
            if (
                tag is Tag.ING
                and word not in GRAMMAR["purposes"]
                and self.tokens[index].word in GRAMMAR["noun_adjectives"]
            ):
                return False
        return False

    def _verb_follows(self, index: int) -> bool:
        for ahead in range(index + 1, index + _LOOKAHEAD):
            if self._likely(ahead) in FINITE:
                return True
            if self._likely(ahead) in (Tag.MARK, Tag.COMMA, Tag.RELATIVE, Tag.SUBORDINATOR, Tag.CONJUNCTION):
                break
        return False

    def _closed_tag(self, index: int) -> Tag:
        token, before, after = self.tokens[index], self.tokens.at(index - 1), self._likely(index + 1)
        modified = before.tag in (Tag.DETERMINER, Tag.ADJECTIVE) and before.word not in (
            "this",
            "each",
            "both",
            "all",
            "other",
        )
        match token.word:
            case "can" if is_compound(before.word, "can") or (modified and after not in (Tag.BE, Tag.VERB)):
                return Tag.NOUN
            case "'s" if (
                before.tag in (Tag.PRONOUN, Tag.THERE, Tag.RELATIVE, Tag.SUBORDINATOR) or after is Tag.DETERMINER
            ):
                return Tag.BE
            case "that" if before.tag in (Tag.PREPOSITION, Tag.BE, Tag.MARK, Tag.TO) and after in (
                Tag.NOUN,
                Tag.ADJECTIVE,
            ):
                return Tag.DETERMINER
            case "that" if after in (Tag.DETERMINER, Tag.PRONOUN, Tag.THERE):
                return Tag.SUBORDINATOR
            case "outside" | "inside" | "opposite" | "past" | "nearby" | "overhead" if before.word in (
                "a",
                "an",
                "the",
            ):
                return Tag.ADJECTIVE
            case "to" if after in (*_OPENS_OBJECT, Tag.NAME):
                return Tag.PREPOSITION
            case "has" | "have" | "had" if after is not Tag.BE and before.tag is Tag.TO:
                return Tag.INFINITIVE
            case "be" if before.tag is Tag.TO:
                return Tag.INFINITIVE
            case "being":
                return Tag.ING
        stands_alone = after in (*FINITE, Tag.PREPOSITION, Tag.MARK, Tag.CONJUNCTION, Tag.TO) and token.word not in (
            "a",
            "an",
            "the",
            "no",
        )
        if token.tag is Tag.DETERMINER and stands_alone and self._likely(index + 1) is not Tag.VERB:
            return Tag.PRONOUN
        return token.tag

    def _open_tag(self, index: int) -> Tag:
        word, likely = self.tokens[index].word, self.likely[index]
        before = self.tokens.at(self.tokens.skip(index - 1, -1, Tag.ADVERB) if index < 400 else index - 1)
        if is_compound(self.tokens.at(index - 1).word, word) or is_compound(word, self.tokens.at(index + 1).word):
            return Tag.NOUN
        if likely is Tag.ADVERB:
            return likely
        if likely is Tag.ED or likely is Tag.ING or (word.endswith("ing") and readings(word).verb not in (None, word)):
            return self._participle(index, before)
        if readings(word).verb and (verb := self._as_verb(index, before)):
            return verb
        if likely is Tag.ADJECTIVE:
            return self._adjective(index, before)
        if word == "light" and self.tokens.at(index + 1).tag is Tag.OPEN and self._noun_follows(index):
            return Tag.ADJECTIVE if before.tag is not Tag.NOUN else Tag.NOUN
        if word in GRAMMAR["shades"] and self.tokens.at(index + 1).word in GRAMMAR["colors"]:
            return Tag.ADJECTIVE
        if likely is Tag.VERB and not readings(word).nouns:
            return Tag.ADJECTIVE if before.tag in _OPENS_PHRASE and self._noun_follows(index) else Tag.VERB
        if readings(word).adjective and before.tag is Tag.BE and not self._noun_follows(index):
            return Tag.ADJECTIVE
        return Tag.NOUN

    def _adjective(self, index: int, before: Token) -> Tag:
        word = self.tokens[index].word
        if self._noun_follows(index):
            return Tag.ADJECTIVE
        if word == "orange":
            counted = self.determiner in ("a", "an", "one", "the", "another")
            return Tag.NOUN if counted and self.tokens.at(index + 1).word not in ("one", "and") else Tag.ADJECTIVE
        in_phrase = before.tag in _OPENS_PHRASE and bool(self.determiner or before.tag is Tag.POSSESSIVE)
        if word in GRAMMAR["noun_adjectives"] and before.tag is Tag.NOUN and word != "back":
            return Tag.NOUN
        nominal = word in GRAMMAR["noun_adjectives"] or word in (
            "left",
            "right",
            "middle",
            "center",
            "background",
            "foreground",
            "close-up",
        )
        return Tag.NOUN if in_phrase and nominal else Tag.ADJECTIVE

    def _participle(self, index: int, before: Token) -> Tag:
        word, after = self.tokens[index].word, self._likely(index + 1)
        tag = Tag.ING if word.endswith("ing") else Tag.ED
        opened = before.tag in _OPENS_PHRASE and before.word not in (
            "one",
            "each",
            "both",
            "all",
            "some",
            "another",
            "other",
            "visible",
        )
        after_noun = before.tag in (Tag.NOUN, Tag.NAME)
        acts = singular(before.word) in THINGS["people"] or before.tag is Tag.BE
        if (
            word in GRAMMAR["purposes"]
            and after is Tag.NOUN
            and (opened or before.tag in (Tag.PREPOSITION, Tag.MARK, Tag.ING, Tag.COMMA))
            and before.word != "for"
        ):
            return Tag.NOUN
        if word in GRAMMAR["ing_nouns"]:
            verbal = (
                acts
                or (after in _OPENS_OBJECT and not opened)
                or (after_noun and readings(word).usual == "VBG" and not is_listed_thing(word) and word != "building")
            )
            return Tag.ING if verbal else Tag.NOUN
        if opened:
            return Tag.ADJECTIVE if self._noun_follows(index) or self.determiner else tag
        leads = (Tag.PREPOSITION, Tag.VERB, Tag.ING, Tag.MARK, Tag.COMMA, Tag.CONJUNCTION, Tag.AUXILIARY, Tag.BE)
        if tag is Tag.ED and before.tag in leads and self._noun_follows(index):
            return Tag.ADJECTIVE
        listed = before.tag in (Tag.COMMA, Tag.CONJUNCTION) and self.tokens.at(index - 2).tag is Tag.ADJECTIVE
        return Tag.ADJECTIVE if listed and after is Tag.NOUN else tag

    def _as_verb(self, index: int, before: Token) -> Tag | None:
        """The tag of a word that could be a verb, if here it is one."""
        word, after = self.tokens[index].word, self._likely(index + 1)
        lemma = readings(word).verb
        bare, takes_object = lemma == word, after in _OPENS_OBJECT
        verbal = lemma in GRAMMAR["photo_verbs"] or self.likely[index] is Tag.VERB
        if before.tag is Tag.TO:
            return Tag.INFINITIVE if bare and (verbal or takes_object) else None
        if before.tag is Tag.AUXILIARY:
            return Tag.VERB if bare and before.word not in ("has", "have", "had") else None
        if self.likely[index] is Tag.ADJECTIVE:
            return None
        if before.tag in (Tag.RELATIVE, Tag.PRONOUN):
            subject = before.word not in ("what", "which", "them", "him", "me", "us")
            return Tag.VERB if subject or verbal or takes_object else None
        if before.word in ("this", "one", "each", "another", "other") and not bare:
            return Tag.VERB if before.word != "other" or (verbal and takes_object) else None
        if before.tag in (Tag.CONJUNCTION, Tag.COMMA, Tag.MARK, Tag.SUBORDINATOR):
            only_verbal = (
                verbal and not is_listed_thing(singular(word)) and singular(word) not in GRAMMAR["photo_nouns"]
            )
            goes_on = (
                after not in (Tag.MARK, Tag.COMMA, Tag.CONJUNCTION, *FINITE) and self.tokens.at(index + 1).word != "of"
            )
            return (
                Tag.VERB
                if takes_object or (only_verbal and goes_on and (not bare or self.likely[index] is Tag.VERB))
                else None
            )
        if before.tag in (Tag.NOUN, Tag.NAME) or (
            before.tag is Tag.ADJECTIVE and self.tokens.at(index - 2).tag is Tag.NOUN
        ):
            return Tag.VERB if self._verb_after_noun(index, before, bare, verbal) else None
        return None

    def _verb_after_noun(self, index: int, before: Token, bare: bool, verbal: bool) -> bool:
        after = self.tokens.at(index + 1)
        if after.tag in (Tag.BE, Tag.AUXILIARY):
            return False
        if is_plural(before.word) and before.word not in ("sports", "kids", "clothes"):
            return bare or verbal
        needs_verb = not self.has_verb and not self._verb_follows(index)
        if bare:
            plural_subject = any(
                token.word == "and" or token.word == "of" or (token.tag is Tag.NOUN and is_plural(token.word))
                for token in self.tokens[max(0, index - _LOOKAHEAD) : index]
            )
            continues = after.tag not in (Tag.MARK, Tag.COMMA, Tag.CONJUNCTION) and self._likely(index + 1) not in (
                Tag.ING,
                Tag.ED,
            )
            return needs_verb and plural_subject and continues and (verbal or after.tag in _OPENS_OBJECT)
        if self.determiner in GRAMMAR["singular_determiners"] or after.tag in _OPENS_OBJECT:
            return True
        return (
            verbal
            and (needs_verb or self.likely[index] is Tag.VERB)
            and after.word != "of"
            or after.word == "of"
            and self.likely[index] is Tag.VERB
        )


def tag_sentence(sentence: str) -> Tokens:
    tokens = tokenize(sentence)
    _mark_names(tokens)
    _Tagger(tokens).run()
    return tokens
