"""What `/metrics` reports. No label holds a client's text, so their number is bounded."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from veridical.engine.scheduler import Scheduler
from veridical.records import Answer

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250)


class Metrics:
    def __init__(self, scheduler: Scheduler) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.responses = Counter("veridical_responses", "HTTP responses.", ["status"], registry=registry)
        self.requests = Gauge("veridical_requests_open", "Requests that hold a place.", registry=registry)
        self.first_text = Histogram(
            "veridical_first_text_seconds", "From arrival to the first text.", buckets=_SECONDS, registry=registry
        )
        self._seconds = Histogram(
            "veridical_answer_seconds", "An answer's time in the batch.", buckets=_SECONDS, registry=registry
        )
        self._tokens = Counter("veridical_tokens", "Tokens of finished answers.", ["kind"], registry=registry)
        self._doubts = Counter("veridical_doubts", "Doubted claims, and removals.", ["kind"], registry=registry)
        for name, meaning, read in (
            ("answers_running", "Answers in the batch.", lambda: len(scheduler.running)),
            ("answers_waiting", "Answers that wait to join the batch.", lambda: len(scheduler.queued)),
            ("cache_slots", "Cache slots in use.", lambda: scheduler.cache.slots_in_use),
        ):
            Gauge(f"veridical_{name}", meaning, registry=registry).set_function(read)

    def count(self, answer: Answer) -> None:
        self._seconds.observe(answer.seconds)
        self._tokens.labels("prompt").inc(answer.usage.prompt)
        if answer.finish_reason:  # a checked text was not written here
            self._tokens.labels("completion").inc(answer.tokens + answer.usage.reasoning)
        self._doubts.labels("marked").inc(sum(claim.supported is False for claim in answer.claims))
        self._doubts.labels("removed").inc(len(answer.removed))
