"""The counters that `/metrics` gives in Prometheus's format."""

import time
from collections.abc import Sequence

import prometheus_client as prometheus
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keras_ensembles.aliases import JsonObject, Keywords

_CONFIDENCE_BUCKETS = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class ServerMetrics:
    """The metrics of one server. No label comes from a request, so their number is bounded."""

    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        own: Keywords = {"namespace": "keras_ensembles", "registry": self.registry}

        def counter(name: str, text: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, text, labels, **own)

        self.model = prometheus.Info("model", "The run in service.", **own)
        self.requests = counter("requests", "Requests to /predict.", "status")
        self.seconds = prometheus.Histogram("request_seconds", "Their duration.", **own)
        self.switches = counter("switches", "Attempts to move to another run.", "result")
        self.lost_records = counter("lost_log_records", "Predictions that could not be logged.")
        self._labels = counter("labels", "Predicted classes or tags.", "version", "label")
        self._predictions = counter("predictions", "Inputs that were predicted.", "version")
        self._unreadable = counter("unreadable", "Inputs that could not be read.", "version")
        self._flags = {
            name: counter(name, f"Inputs that were {name}.", "version")
            for name in ("unfamiliar", "anomalous")
        }
        self._confidence = prometheus.Histogram(
            "confidence", "The confidence.", ["version"], buckets=_CONFIDENCE_BUCKETS, **own
        )

    def count(self, version: str, predictions: Sequence[JsonObject]) -> None:
        for row in predictions:
            (self._unreadable if row["error"] else self._predictions).labels(version).inc()
            if row["error"]:
                continue
            for label in [row["label"]] if "label" in row else row.get("labels", ()):
                self._labels.labels(version, label).inc()
            for name in self._flags.keys() & row.keys():
                self._flags[name].labels(version).inc(bool(row[name]))
            if row.get("confidence") is not None:
                self._confidence.labels(version).observe(row["confidence"])


class RequestMetricsMiddleware:
    """ASGI middleware that counts and times the requests to `/predict`."""

    def __init__(self, app: ASGIApp, metrics: ServerMetrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] != "/predict":
            return await self._app(scope, receive, send)
        started_at, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting_status)
        finally:
            self._metrics.requests.labels(status).inc()
            self._metrics.seconds.observe(time.perf_counter() - started_at)
