"""How routes answer, and how the OpenAPI spec describes it."""

from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar, get_args, get_origin

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import QueryParams

from cacheblame_collector.queries.errors import CursorError, NotFoundError
from cacheblame_collector.routes.first_release import is_first_release

T = TypeVar("T")
_Responses = dict[int | str, dict[str, Any]]


class Items(msgspec.Struct, Generic[T]):
    items: list[T]


class Refusal(msgspec.Struct):
    detail: str


class _ApiRoute(APIRoute):
    """Turns a query's errors and invalid parameters into a 4xx with one sentence that names the cause."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = dict(_query_parameters(self.dependant))

        async def handler(request: Request) -> Response:
            if not is_first_release(request):
                _refuse_unknown(request.query_params, known)
            try:
                return await handle(request)
            except NotFoundError as error:
                raise HTTPException(404, str(error)) from None
            except CursorError as error:
                raise HTTPException(422, str(error)) from None
            except RequestValidationError as error:
                problems = (f"{problem['loc'][1]}: {problem['msg']}" for problem in error.errors())
                raise HTTPException(422, "; ".join(problems)) from None

        return handler


def _query_parameters(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """The name of each, and whether it may be repeated."""
    for field in dependant.query_params:
        annotation = field.field_info.annotation
        yield field.alias, list in map(get_origin, (annotation, *get_args(annotation)))
    for each in dependant.dependencies:
        yield from _query_parameters(each)


def _refuse_unknown(given: QueryParams, known: dict[str, bool]) -> None:
    """A filter that was passed over would answer for more traffic than was asked about."""
    for name in given:
        if name not in known:
            takes = f"It takes {', '.join(sorted(known))}." if known else "It takes none."
            hint = f" To filter by a tag, use tag={name[:64]}:VALUE." if "tag" in known else ""
            raise HTTPException(422, f"{name[:64]}: this route has no such parameter. {takes}{hint}")
        if not known[name] and len(set(given.getlist(name))) > 1:
            raise HTTPException(422, f"{name}: it may be given only once")


def api_router(tag: str) -> APIRouter:
    refusals: _Responses = {"4XX": json_of(Refusal, "Refused"), 503: json_of(Refusal, "Try again")}
    return APIRouter(prefix="/api/v1", tags=[tag], route_class=_ApiRoute, responses=refusals)


def answer(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def returns(kind: Any) -> _Responses:
    """Describes a route's answer in the OpenAPI spec."""
    return {200: json_of(kind, "The answer")}


def json_of(kind: Any, description: str) -> dict[str, Any]:
    """The spec of a JSON body of a msgspec type. References are inlined, since FastAPI owns the shared schemas."""
    (schema,), definitions = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(part: Any) -> Any:
        if isinstance(part, dict):
            return inlined(definitions[part["$ref"]]) if "$ref" in part else {k: inlined(v) for k, v in part.items()}
        return [inlined(item) for item in part] if isinstance(part, list | tuple) else part

    return {"description": description, "content": {"application/json": {"schema": inlined(schema)}}}
