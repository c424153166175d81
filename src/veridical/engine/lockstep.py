"""Several flows inside one request, such as beams, that share their passes."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from veridical.engine.spans import Effect, Flow, Wait

T = TypeVar("T")


def lockstep(flows: Sequence[Flow[T]]) -> Flow[list[T]]:
    """Each flow's result. A pass is asked for only when every flow is waiting for one; if one fails, all end."""
    needs: dict[int, Effect] = {}
    results: dict[int, T] = {}

    def resume(index: int, reply: Any = None) -> None:
        try:
            needs[index] = flows[index].send(reply)
        except StopIteration as finished:
            needs.pop(index, None)
            results[index] = finished.value

    with ExitStack() as stack:
        for index, flow in enumerate(flows):
            stack.enter_context(closing(flow))
            resume(index)
        while needs:
            if apart := [index for index, need in needs.items() if not isinstance(need, list | Wait)]:
                resume(apart[0], (yield needs[apart[0]]))
            else:
                yield [span for need in needs.values() if isinstance(need, list) for span in need] or Wait()
                for index in list(needs):
                    resume(index)
    return [results[index] for index in range(len(flows))]
