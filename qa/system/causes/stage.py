#!/usr/bin/python3 -IS
"""The parts of import.sh, by the name that it is linked to. A file such as `extract.nap` plants a
cause in one, and holds how much of it."""
import os
import sys
import time

NAME = os.path.basename(sys.argv[0])
ROWS = 20000


def planted(kind):
    if not os.path.exists(f"{NAME}.{kind}"):
        return 0
    with open(f"{NAME}.{kind}", encoding="ascii") as file:
        return float(file.read())


def extract():
    import gzip
    nap = planted("nap")
    for number, row in enumerate(gzip.open(sys.stdin.buffer)):
        sys.stdout.buffer.write(row)
        if nap and number % (ROWS // 20) == 0:
            time.sleep(nap / 20)


def transform():
    cpu, kept = planted("cpu"), b"x" * int(planted("bytes"))
    for number, row in enumerate(sys.stdin):
        sys.stdout.write(row.upper())
        while cpu and time.process_time() < cpu * number / ROWS:
            sum(range(1000))
    del kept


def serve():
    import gzip
    import http.server
    orders = gzip.compress("".join(f"{n},{n * 7 % 1000},{'item ' * 20}\n"
                                   for n in range(ROWS)).encode())

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(planted("nap"))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(orders)

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


{"extract": extract, "transform": transform, "serve": serve}[NAME]()
