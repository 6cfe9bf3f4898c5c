"""The judge against a server that answers at once: python benchmarks/judging.py DATA"""

import asyncio
import json
import multiprocessing
import socket
import sys
from pathlib import Path

from common import config, show, timed

from factloom.annotators.cached import judge_all
from factloom.annotators.choose import open_annotator
from factloom.tasks.tools.audit import read_labelled
from factloom.text.language import language_of

_LISTED = [
    {"token": token, "logprob": -1.0 - n}
    for n, token in enumerate(["Yes", "No", "Unknown", "Skip", *"abcdefghijklmnop"])
]
_REPLY = {"data": [{"id": "instant"}], "choices": [{"logprobs": {"content": [{"top_logprobs": _LISTED}]}}]}


def serve(listener: socket.socket) -> None:
    from aiohttp import web

    async def answer(request: web.BaseRequest) -> web.Response:
        await request.read()
        return web.Response(body=body)

    async def forever() -> None:
        await (
            await asyncio.get_running_loop().create_server(web.Server(answer), sock=listener)
        ).serve_forever()

    body = json.dumps(_REPLY).encode()
    asyncio.run(forever())


def row(data: Path, name: str, port: int) -> list[object]:
    sentences = [case.sentence for case in read_labelled(str(data / f"labelled/{name}.jsonl"), config())]
    judge = (
        "annotate.annotator=judge",
        f"annotate.llm.base_url=http://127.0.0.1:{port}/v1",
        "annotate.llm.model=instant",
    )
    with open_annotator(config(*judge)) as annotator:
        language_of(sentences[0].reference)  # Its model loads once for a process.
        list(judge_all(annotator, sentences[:2]))
        return [name, len(sentences), len(sentences) / timed(list, judge_all(annotator, sentences))[1]]


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as own:
        multiprocessing.Process(target=serve, args=(own,), daemon=True).start()
        names = ("wikibio", "ragtruth_qa", "ragtruth_records")
        show(
            ["Set", "Sentences", "Sentences/s"],
            (row(Path(sys.argv[1]), name, own.getsockname()[1]) for name in names),
        )
