"""The bodies that clients may send. A field that is not named here is refused."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from veridical.errors import first_fault
from veridical.server.faults import Fault

_MOST_CHARACTERS = 100_000  # of a conversation, and of a schema

Detail = Literal["auto", "low", "high"]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    idle: ClassVar[dict[str, Any]] = {}  # options that we lack, each with the value at which it asks for nothing

    @model_validator(mode="before")
    @classmethod
    def _without_idle(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value not in (None, cls.idle.get(name))}

    @classmethod
    def read(cls, body: bytes | bytearray) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            param = ".".join(map(str, fault["loc"]))[:200] or None
            if fault["type"] == "extra_forbidden":
                raise Fault(400, "unsupported_parameter", f"{param} is not supported; leave it out.", param) from None
            raise Fault(400, "invalid_value", first_fault(error), param) from None


class ImageUrl(Body):
    url: str
    detail: Detail = "auto"


class TextPart(Body):
    type: Literal["text"]
    text: str


class ImagePart(Body):
    type: Literal["image_url"]
    image_url: ImageUrl


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_list(stop: Any) -> Any:
    return [stop] if isinstance(stop, str) else stop


class Message(Body):
    idle = {"tool_calls": [], "annotations": []}

    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        list[Annotated[TextPart | ImagePart, Field(discriminator="type")]],
        Field(min_length=1, max_length=1000),
        BeforeValidator(_as_parts),
    ]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def images(self) -> list[ImageUrl]:
        return [part.image_url for part in self.content if isinstance(part, ImagePart)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.images and self.role != "user":
            raise ValueError("only a message from the user can hold images")
        return self


class JsonSchema(Body):
    name: str = ""
    description: str = ""
    strict: bool = True  # it is enforced either way
    definition: dict[str, Any] = Field(alias="schema")


class ResponseFormat(Body):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema | None = None

    @property
    def definition(self) -> dict[str, Any] | None:
        if self.json_schema:
            return self.json_schema.definition
        return {"type": "object"} if self.type == "json_object" else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError("the field json_schema goes with the type json_schema; give both or neither")
        if len(json.dumps(self.definition)) > _MOST_CHARACTERS:
            raise ValueError(f"the schema has over {_MOST_CHARACTERS:,} characters; shorten it")
        return self


class StreamOptions(Body):
    idle = {"include_obfuscation": False}

    include_usage: bool = False


class ModelRequest(Body):
    model: str | None = None
    settings: dict[str, str | bool | int | float | None] = Field(default_factory=dict)  # by "METHOD.KEY"


class CheckRequest(ModelRequest):
    image: str
    text: str
    detail: Detail = "auto"


class ChatRequest(ModelRequest):
    idle = {
        "frequency_penalty": 0,
        "presence_penalty": 0,
        "logit_bias": {},
        "tools": [],
        "tool_choice": "none",
        "modalities": ["text"],
        "service_tier": "auto",
        "store": False,
    }

    messages: list[Message] = Field(min_length=1, max_length=1000)
    method: str | None = Field(None, max_length=200)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=1)
    seed: int | None = None
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=200)]] | None, Field(max_length=4), BeforeValidator(_as_list)
    ] = None
    n: int = Field(1, ge=1, le=8)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    response_format: ResponseFormat = ResponseFormat()
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    user: str = ""  # the client's own label, which asks for nothing

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.messages[-1].role != "user":
            raise ValueError("The conversation must end with a message from the user.")
        if sum(len(message.text) for message in self.messages) > _MOST_CHARACTERS:
            raise ValueError(f"The messages have over {_MOST_CHARACTERS:,} characters; shorten them.")
        if self.top_logprobs and not self.logprobs:
            raise ValueError("top_logprobs needs logprobs; set that to true.")
        return self
