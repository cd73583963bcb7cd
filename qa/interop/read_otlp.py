"""read_otlp.py FILE: parses an export by the OpenTelemetry schema, which refuses unknown keys and
wrong types, and prints lines of "HOST NAME TIME_NS DURATION_NS"."""
import base64
import json
import sys

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

ID_SIZES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}


def with_binary_ids(members):
    """OTLP writes ids in hexadecimal, where protobuf's own JSON has base64."""
    for key in ID_SIZES.keys() & members.keys():
        value = bytes.fromhex(members[key])
        assert len(value) == ID_SIZES[key] and any(value), members
        members[key] = base64.b64encode(value).decode()
    return members


def host_of(group):
    return next(a.value.string_value for a in group.resource.attributes if a.key == "host.name")


for line in open(sys.argv[1], encoding="utf-8"):
    request = json.loads(line, object_hook=with_binary_ids)
    spans = request.pop("resourceSpans")  # Jaeger's upload needs it on every line
    if spans:
        for group in ParseDict({"resourceSpans": spans, **request}, TracesData()).resource_spans:
            for span in group.scope_spans[0].spans:
                start = span.start_time_unix_nano
                print(host_of(group), span.name, start, span.end_time_unix_nano - start)
    elif "resourceLogs" in request:
        for group in ParseDict(request, LogsData()).resource_logs:
            for record in group.scope_logs[0].log_records:
                print(host_of(group), record.event_name, record.time_unix_nano, 0)
    else:
        for group in ParseDict(request, MetricsData()).resource_metrics:
            for metric in group.scope_metrics[0].metrics:
                print(host_of(group), metric.name, metric.gauge.data_points[0].time_unix_nano, 0)
