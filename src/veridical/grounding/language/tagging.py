"""Gives each word its part of speech, by rules made for descriptions of photos.

A tagger trained on news reads "train tracks" as a noun and a verb, and "a bear" as a verb. These rules go left to
right, and use agreement and whether the clause has its verb yet.
"""

from veridical.grounding.language.inflection import is_compound, is_mass, is_plural, singular
from veridical.grounding.language.lexicon import GRAMMAR, THINGS, readings
from veridical.grounding.language.things import is_listed_thing
from veridical.grounding.language.tokens import FINITE, JOINERS, Tag, Tokens, tokenize
from veridical.grounding.language.word_classes import is_photo_noun, likeliest_tag, mark_names

_OPENS_PHRASE = (Tag.DETERMINER, Tag.NUMBER, Tag.POSSESSIVE, Tag.ADJECTIVE)
_OPENS_OBJECT = (Tag.DETERMINER, Tag.NUMBER, Tag.PRONOUN, Tag.QUOTE)
_PRECEDES_PHRASE = (Tag.PREPOSITION, Tag.ING, Tag.MARK, *JOINERS, *FINITE)
_ARTICLES = ("a", "an", "the")
_ALSO_PRONOUNS = ("this", "one", "each", "both", "all", "some", "another", "other")
_POSITIONS = ("left", "right", "middle", "center", "background", "foreground", "close-up", "opposite")
_LOOKAHEAD = 14


class _Tagger:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.likely = [likeliest_tag(token.word) if token.tag is Tag.OPEN else token.tag for token in tokens]
        self.before = tokens.at(-1)  # the last token that was no adverb
        self.has_verb = False  # in the current clause
        self.several = False  # whether the clause so far could be a plural subject
        self.determiner = ""  # of the current noun phrase
        self.awaits_verb = False  # as after "What does"

    def run(self) -> None:
        for index, token in enumerate(self.tokens):
            token.tag = self._open_tag(index) if token.tag is Tag.OPEN else self._closed_tag(index)
            opens_clause = token.word in ("and", "but", "as") and self.before.tag is Tag.COMMA
            self.has_verb |= token.tag in FINITE
            if token.tag in FINITE:
                self.awaits_verb = token.word in ("do", "does", "did", "can") and self.before.tag is not Tag.NOUN
            self.several |= token.word == "and" or (token.tag is Tag.NOUN and is_plural(token.word))
            if token.tag in (Tag.SUBORDINATOR, Tag.RELATIVE) or token.word in (";", ":") or opens_clause:
                self.has_verb = self.several = False
            if token.tag in (Tag.DETERMINER, Tag.NUMBER):
                self.determiner = token.word
            elif token.tag not in (Tag.ADJECTIVE, Tag.NOUN, Tag.NAME, Tag.ADVERB) or token.word == "dozen":
                joins_adjectives = token.tag in JOINERS and self.before.tag is Tag.ADJECTIVE
                self.determiner = self.determiner if joins_adjectives else ""
            if token.tag is not Tag.ADVERB:
                self.before = token

    def _likely(self, index: int) -> Tag:
        return self.likely[index] if index < len(self.likely) else Tag.MARK

    def _noun_follows(self, index: int) -> bool:
        """Whether the word can be one of a run of modifiers that leads to a noun."""
        may_be_noun = self.tokens[index].word in GRAMMAR["noun_adjectives"]
        for ahead in range(index + 1, index + _LOOKAHEAD):
            tag, word = self._likely(ahead), self.tokens.at(ahead).word
            if tag in (Tag.NOUN, Tag.NAME) or is_compound(word, self.tokens.at(ahead + 1).word):
                return True
            joins = tag in JOINERS and self._likely(ahead + 1) in (Tag.ADJECTIVE, Tag.CONJUNCTION, Tag.ED)
            acts = tag is Tag.ING and may_be_noun and word not in GRAMMAR["purposes"]
            if acts or (tag not in (Tag.ADJECTIVE, Tag.ED, Tag.ING) and not joins):
                break
        return False

    def _verb_follows(self, index: int) -> bool:
        for ahead in range(index + 1, index + _LOOKAHEAD):
            if self._likely(ahead) in FINITE:
                return True
            if self._likely(ahead) in (Tag.MARK, Tag.RELATIVE, Tag.SUBORDINATOR, *JOINERS):
                break
        return False

    def _closed_tag(self, index: int) -> Tag:
        token, before, after = self.tokens[index], self.tokens.at(index - 1), self._likely(index + 1)
        modified = before.tag in (Tag.DETERMINER, Tag.ADJECTIVE) and before.word not in _ALSO_PRONOUNS
        match token.word:
            case "can" if is_compound(before.word, "can") or (
                modified and (before.word in _ARTICLES or after is not Tag.BE)
            ):
                return Tag.NOUN
            case "'s" if before.tag in (Tag.PRONOUN, Tag.THERE, Tag.RELATIVE, Tag.SUBORDINATOR):
                return Tag.BE
            case "that" if after in (Tag.DETERMINER, Tag.PRONOUN, Tag.THERE):
                return Tag.SUBORDINATOR
            case "that" if before.tag not in (Tag.NOUN, Tag.NAME, Tag.COMMA, Tag.PRONOUN, Tag.QUOTE, Tag.NUMBER):
                return Tag.DETERMINER if after in (Tag.NOUN, Tag.ADJECTIVE) else token.tag
            case "outside" | "inside" | "opposite" | "past" | "nearby" | "overhead" | "near" if (
                before.word in _ARTICLES
            ):
                return Tag.ADJECTIVE if self._noun_follows(index) else Tag.NOUN
            case "to" if after in (*_OPENS_OBJECT, Tag.NAME):
                return Tag.PREPOSITION
            case "have" | "be" if self.before.tag is Tag.TO:
                return Tag.INFINITIVE
            case "being":
                return Tag.ING
        ends_phrase = after in (Tag.BE, Tag.AUXILIARY, Tag.PREPOSITION, Tag.MARK, Tag.TO, *JOINERS)
        if token.tag is Tag.DETERMINER and ends_phrase and token.word not in (*_ARTICLES, "no"):
            return Tag.PRONOUN
        return token.tag

    def _open_tag(self, index: int) -> Tag:
        word, likely, known = self.tokens[index].word, self.likely[index], readings(self.tokens[index].word)
        after = self.tokens.at(index + 1)
        if is_compound(self.tokens.at(index - 1).word, word) or is_compound(word, after.word):
            return Tag.NOUN
        if likely is Tag.ADVERB:
            return likely
        if likely in (Tag.ED, Tag.ING) or (word.endswith("ing") and known.verb not in (None, word)):
            return self._participle(index)
        if known.verb and (verb := self._as_verb(index)):
            return verb
        if likely is Tag.ADJECTIVE:
            return self._adjective(index)
        if "-" in word and self._likely(index + 1) is Tag.NOUN and not is_photo_noun(word):
            return Tag.ADJECTIVE  # "a multi-story building"
        if after.word in GRAMMAR["covered"] and self._likely(index + 2) is Tag.NOUN and not is_plural(word):
            return Tag.ADJECTIVE  # "a snow covered slope"
        if word in GRAMMAR["shades"] and after.word in GRAMMAR["colors"] and self.before.word != "the":
            return Tag.ADJECTIVE
        if word == "light" and self.before.tag is not Tag.NOUN and after.tag is Tag.OPEN and self._noun_follows(index):
            return Tag.ADJECTIVE
        if likely is Tag.VERB and not known.nouns:
            return Tag.ADJECTIVE if self.before.tag in _OPENS_PHRASE and self._noun_follows(index) else Tag.VERB
        is_predicate = self.before.tag is Tag.BE and self.tokens.at(index - 2).tag is not Tag.THERE
        return Tag.ADJECTIVE if known.adjective and is_predicate and not self._noun_follows(index) else Tag.NOUN

    def _adjective(self, index: int) -> Tag:
        word, before = self.tokens[index].word, self.before
        if self._noun_follows(index) or self.tokens.at(index + 1).word in GRAMMAR["colors"]:
            return Tag.ADJECTIVE
        if word in ("orange", "olive"):
            counted = self.determiner in (*_ARTICLES, "one", "another") and before.tag not in JOINERS
            return Tag.NOUN if counted and self.tokens.at(index + 1).word != "one" else Tag.ADJECTIVE
        if word in GRAMMAR["noun_adjectives"] and before.tag is Tag.NOUN and word != "back":
            return Tag.NOUN
        in_phrase = before.tag is Tag.POSSESSIVE or (before.tag in _OPENS_PHRASE and bool(self.determiner))
        return Tag.NOUN if in_phrase and (word in GRAMMAR["noun_adjectives"] or word in _POSITIONS) else Tag.ADJECTIVE

    def _participle(self, index: int) -> Tag:
        word, before, after = self.tokens[index].word, self.before, self._likely(index + 1)
        tag = Tag.ING if word.endswith("ing") else Tag.ED
        opened = before.tag in _OPENS_PHRASE and before.word not in (*_ALSO_PRONOUNS, "visible", "present")
        bare = before.tag in (Tag.PREPOSITION, Tag.MARK, Tag.ING) and before.word != "for"
        if word in GRAMMAR["purposes"] and after is Tag.NOUN and (opened or bare):
            return Tag.NOUN
        if word in GRAMMAR["ing_nouns"]:
            acts = singular(before.word) in THINGS["people"] or before.tag is Tag.BE
            after_noun = before.tag in (Tag.NOUN, Tag.NAME) and not is_listed_thing(word)
            verbal = acts or (after in _OPENS_OBJECT and not opened) or (after_noun and readings(word).usual == "VBG")
            return Tag.ING if verbal else Tag.NOUN
        if opened:
            return Tag.ADJECTIVE if self._noun_follows(index) or self.determiner else tag
        if tag is Tag.ED and before.tag in _PRECEDES_PHRASE and self._noun_follows(index):
            return Tag.ADJECTIVE
        listed = before.tag in JOINERS and self.tokens.at(index - 2).tag is Tag.ADJECTIVE and bool(self.determiner)
        return Tag.ADJECTIVE if listed and after is Tag.NOUN else tag

    def _as_verb(self, index: int) -> Tag | None:
        """The tag of a word that could be a verb, if here it is one."""
        word, before, after = self.tokens[index].word, self.before, self._likely(index + 1)
        bare, takes_object = readings(word).verb == word, after in _OPENS_OBJECT
        usually_verb = self.likely[index] is Tag.VERB
        verbal = usually_verb or readings(word).verb in GRAMMAR["photo_verbs"]
        if before.tag is Tag.TO:
            return Tag.INFINITIVE if bare and (takes_object or not is_mass(word)) else None
        if before.tag is Tag.AUXILIARY:
            return Tag.VERB if bare and before.word not in ("has", "have", "had") else None
        if self.likely[index] is Tag.ADJECTIVE:
            return None
        if before.tag in (Tag.RELATIVE, Tag.PRONOUN, Tag.THERE):
            is_subject = before.word not in ("what", "which", "them", "him", "me", "us")
            is_verb = is_subject or takes_object or (verbal and after not in FINITE)
        elif before.word in _ALSO_PRONOUNS and not bare:
            is_verb = before.word in GRAMMAR["singular_determiners"] or (verbal and takes_object)
        elif before.tag in (Tag.MARK, Tag.SUBORDINATOR, *JOINERS):
            goes_on = after not in (Tag.MARK, *JOINERS, *FINITE) and self.tokens.at(index + 1).word != "of"
            is_verb = takes_object or (verbal and goes_on and not is_photo_noun(word) and (usually_verb or not bare))
        elif before.tag in (Tag.NOUN, Tag.NAME, Tag.QUOTE) or before.word in ("left", "right", "visible"):
            is_verb = self._verb_after_noun(index, bare, verbal)
        else:
            is_verb = False
        return Tag.VERB if is_verb else None

    def _verb_after_noun(self, index: int, bare: bool, verbal: bool) -> bool:
        after, usually_verb = self.tokens.at(index + 1), self.likely[index] is Tag.VERB
        if after.tag in (Tag.BE, Tag.AUXILIARY):
            return False
        if is_plural(self.before.word) and self.before.word not in ("sports", "kids", "clothes"):
            return bare or verbal
        if verbal and after.word == "out":
            return True
        if self.awaits_verb and bare:
            return not (after.tag is Tag.OPEN and readings(after.word).verb == after.word)
        needs_verb = not self.has_verb and not self._verb_follows(index)
        takes_object = after.tag in _OPENS_OBJECT
        if bare:
            goes_on = self._likely(index + 1) not in (Tag.MARK, Tag.ING, Tag.ED, *JOINERS)
            return needs_verb and self.several and goes_on and (verbal or takes_object)
        if self.determiner in GRAMMAR["singular_determiners"] or takes_object or usually_verb:
            return True
        # A sentence that opens with "The" is no mere label, and has a verb.
        ends_subject = self.tokens[0].word == "the" and not is_photo_noun(self.tokens[index].word)
        return (verbal or ends_subject) and needs_verb and after.word != "of"


def tag_sentence(sentence: str) -> Tokens:
    tokens = tokenize(sentence)
    mark_names(tokens)
    _Tagger(tokens).run()
    return tokens
