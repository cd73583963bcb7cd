"""counter_archive.py NAME VERSION: an archive of the counter demo.count and the level demo.level,
which have the same values, from lines of "SECONDS NUMBER:INSTANCE=VALUE..."."""
import ctypes
import sys

START = 1700000000
U64, COUNTER, INSTANT = 3, 1, 3
library = ctypes.CDLL("libpcp_import.so.1")


def call(function, *arguments):
    result = getattr(library, function)(*(a.encode() if isinstance(a, str) else a for a in arguments))
    assert result >= 0, (function, arguments, result)
    return result


call("pmiStart", sys.argv[1], 0)
call("pmiSetVersion", int(sys.argv[2]))
call("pmiSetHostname", "box")
call("pmiSetTimezone", "UTC")
indom = call("pmiInDom", 200, 0)
metrics = {"demo.count": COUNTER, "demo.level": INSTANT}
for item, (metric, semantics) in enumerate(metrics.items()):
    call("pmiAddMetric", metric, call("pmiID", 200, 0, item), U64, indom, semantics, 0)
known = set()
for line in sys.stdin:
    seconds, *values = line.split()
    for number, name, value in (word.replace("=", ":").split(":") for word in values):
        if name not in known:
            call("pmiAddInstance", indom, name, int(number))
            known.add(name)
        for metric in metrics:
            call("pmiPutValue", metric, name, value)
    call("pmiWrite", START + int(seconds), 0)
call("pmiEnd")
