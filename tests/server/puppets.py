"""Methods that the test server's operator names, to hold, break and watch its requests."""

import time
from pathlib import Path

import veridical
from veridical.engine.spans import Wait


class Hold(veridical.Driver):
    """Says a word, and keeps its row until the file that the prompt names exists."""

    def drive(self, row):
        yield "held"
        while not Path(row.turns[-1].text).exists():
            time.sleep(0.005)
            yield from self.meanwhile()
        yield " and freed"
        return veridical.Answer(None, "held and freed", "stop")

    def meanwhile(self):
        yield Wait()


class Block(Hold):
    """Keeps the engine's thread too, as a long pass does."""

    def meanwhile(self):
        return ()


class Crash(veridical.Method):
    """Fails once as many tokens are written as the prompt says."""

    def contrast(self, step):
        if len(step.row.tokens) == int(step.row.turns[-1].text):
            raise RuntimeError("a private detail")


class Count(veridical.Driver):
    """Answers with the number of the prompt's tokens that had to be run."""

    def drive(self, row):
        filling, count, reply = row.context.span(), 0, None
        try:
            while True:
                effect = filling.send(reply)
                count += sum(len(span.tokens) for span in effect) if isinstance(effect, list) else 0
                reply = yield effect
        except StopIteration:
            return veridical.Answer(None, str(count), "stop")


class Recite(veridical.Method):
    """Makes a random model say something that has claims."""

    def contrast(self, step):
        model, rest = step.row.model, "There is a red bus."[len(step.row.transcript.text) :]
        step.logits = step.logits.clone()
        step.logits[model.tokenize(rest)[0] if rest else min(model.end_tokens)] += 10_000
