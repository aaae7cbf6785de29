"""One session on a worker, from its request to its last note."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import NoReturn

from pydantic import ValidationError

from cluster_adapters.backoff import Backoff
from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import ApiError, ForbiddenError, KubeError
from cluster_adapters.kube.resources import PODS
from cluster_adapters.pods.spec import is_active
from workers.logs.containers import Container
from workers.protocol.cipher import Cipher
from workers.protocol.sessions import (
    ALIVE,
    BEAT_SECONDS,
    CHUNK_BYTES,
    CREDIT,
    CREDITED,
    HANG_UP,
    OPENED,
    WINDOW,
    Channel,
    Chosen,
    Command,
    End,
    SessionKeys,
    SessionRequest,
    write_note,
)
from workers.runtime.concurrency import first_of
from workers.sessions.bus import SessionBus
from workers.sessions.pod_stream import PodStream
from workers.sessions.pods import choose_container

_Pending = asyncio.Queue[tuple[int, bytearray]]

_BATCH = WINDOW // 2
_LOOK_SECONDS = 10.0
_UNREACHABLE_SECONDS = 45.0


class NotAllowedError(ExplainedError):
    """The cluster's own authorization has refused."""


def _refusal(error: ApiError) -> ExplainedError:
    if isinstance(error, ForbiddenError):
        return NotAllowedError(
            "The cluster does not allow it. Its administrator can apply "
            "deploy/worker-cluster-exec-rbac.yaml, or give its agent agent.allowExec=true."
        )
    return ExplainedError(f"The cluster has refused it, with HTTP {error.code}.")


class Session:
    def __init__(
        self, bus: SessionBus, keys: SessionKeys, client: Callable[[], KubeClient]
    ) -> None:
        self._bus = bus
        self._keys = keys
        self._client = client
        self._cipher = Cipher()
        self._input: deque[bytes] = deque()

    async def run(self) -> End:
        return await first_of(self._serve(), self._beat())

    async def _serve(self) -> End:
        try:
            request = SessionRequest.model_validate_json(await self._take())
            namespace, target = request.owner.namespace, request.target
            self._cipher.agree(target.key)
            client = await asyncio.to_thread(self._client)
            into = await asyncio.to_thread(choose_container, client, request)
            chosen = Chosen(pod=into.pod, container=into.name, key=self._cipher.public)
            await self._put(write_note(chosen))
            # The client cannot send it before the dispatcher has recorded the session.
            if (first := await self._take()) == HANG_UP:
                return End()
            command = Command.model_validate_json(self._cipher.decrypt(first)[1])
        except ValidationError:
            raise ExplainedError("The worker cannot read the request. Upgrade it.") from None
        try:
            stream = await PodStream.open(client, namespace, into, target.port, command)
        except ApiError as error:
            # An admission policy may quote the command, and a note reaches Redis and an Event.
            await self._put(self._cipher.encrypt(Channel.ERROR, str(error).encode()[:CHUNK_BYTES]))
            raise _refusal(error) from None
        try:
            await self._put(write_note(OPENED))
            pending = _Pending(_BATCH)
            await first_of(
                self._read_pod(stream, pending),
                self._put_output(pending),
                self._write_pod(stream),
                self._watch_pod(namespace, into),
            )
        finally:
            await stream.socket.close()
        return End(exit_code=stream.exit_code)

    async def _read_pod(self, stream: PodStream, pending: _Pending) -> None:
        """Small writes that have to wait are joined, since each frame costs the dispatcher time."""
        last_channel, last = -1, bytearray()
        async for channel, data in stream.output():
            if pending.qsize() and channel == last_channel and len(last) + len(data) <= CHUNK_BYTES:
                last += data
            else:
                last_channel, last = channel, bytearray(data)
                await pending.put((channel, last))
        await pending.join()

    async def _put_output(self, pending: _Pending) -> None:
        """In batches, since an agent may be far from Redis."""
        while True:
            batch = [await pending.get()]
            batch += [pending.get_nowait() for _ in range(min(pending.qsize(), _BATCH - 1))]
            await self._put(
                *(self._cipher.encrypt(channel, bytes(data)) for channel, data in batch)
            )
            for _ in batch:
                pending.task_done()

    async def _write_pod(self, stream: PodStream) -> None:
        for taken in count(2):
            if (frame := await self._take()) == HANG_UP:
                return
            await stream.write(*self._cipher.decrypt(frame))
            if taken % CREDIT == 0:
                await self._put(write_note(CREDITED))

    async def _watch_pod(self, namespace: str, into: Container) -> NoReturn:
        """The stream itself shows neither a lost node nor a cluster that hangs."""
        named = replace(PODS, field_selector=f"metadata.name={into.pod}")
        seen_at = time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            try:
                pods = await asyncio.to_thread(lambda: self._client().list(named, namespace))
            except KubeError:
                if time.monotonic() - seen_at > _UNREACHABLE_SECONDS:
                    raise
                continue
            if not any(pod["metadata"]["uid"] == into.pod_uid and is_active(pod) for pod in pods):
                raise ExplainedError(f"Pod {into.pod} has ended, or is being deleted.")
            seen_at = time.monotonic()

    async def _beat(self) -> NoReturn:
        while True:
            await self._put(write_note(ALIVE))
            await asyncio.sleep(BEAT_SECONDS)

    async def _take(self) -> bytes:
        while not self._input:
            self._input += await asyncio.to_thread(self._bus.take, self._keys)
        return self._input.popleft()

    async def _put(self, *frames: bytes) -> None:
        """Returns once Redis has room for another batch."""
        backoff = Backoff(first=0.002, most=0.5)
        while await asyncio.to_thread(self._bus.put, self._keys, *frames) > _BATCH:
            frames = ()
            await asyncio.sleep(backoff.next())
