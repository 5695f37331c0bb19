"""Has mitmproxy pass each answer on as it comes, and still save it."""

from typing import Any


def responseheaders(flow: Any) -> None:
    pieces = flow.metadata["pieces"] = []

    def keep(piece: bytes) -> bytes:
        pieces.append(piece)
        return piece

    flow.response.stream = keep


def response(flow: Any) -> None:
    flow.response.raw_content = b"".join(flow.metadata.pop("pieces"))
