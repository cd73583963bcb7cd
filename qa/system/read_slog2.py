"""read_slog2.py FILE: our own reader of SLOG2, which stands in for Jumpshot in the tests.

It checks what Jumpshot relies on, and prints the file as one JSON object with times in nanoseconds.
"""
import collections
import json
import struct
import sys

SHAPES = ["event", "state", "arrow"]
data = open(sys.argv[1], "rb").read()


class Block:
    def __init__(self, offset, size):
        self.at, self.end = offset, offset + size

    def take(self, layout):
        values = struct.unpack_from(">" + layout, data, self.at)
        self.at += struct.calcsize(">" + layout)
        assert self.at <= self.end
        return values if len(values) > 1 else values[0]

    def string(self):
        return self.take("%ds" % self.take("h")).decode()

    def list(self, layout, read):
        return [read() for _ in range(self.take(layout))]

    def time(self):
        return round(self.take("d") * 1e9)

    def place(self):
        return self.time(), self.time(), *self.take("hiqi")

    def primitive(self):
        category, info_size = self.take("ih")
        info = self.string() if info_size else ""
        assert info_size in (0, len(info.encode()) + 2)
        times, rows = zip(*self.list("h", lambda: (self.time(), self.take("i"))))
        return dict(legend[category], category=category, times=times, rows=rows, info=info)

    def drawable(self):
        assert self.take("b") == 0
        return self.primitive()

    def preview(self):
        preview = self.primitive()
        preview["range"], count = (self.time(), self.time()), self.take("q")
        preview["weights"] = self.list("i", lambda: self.take("iffq"))
        assert count == sum(weight[3] for weight in preview["weights"])
        return preview

    def category(self):
        number, name, (shape, _, _, _) = self.take("i"), self.string(), self.take("ii?b")
        assert len(self.list("h", self.string)) == len(self.list("h", lambda: self.take("c")))
        assert self.take("h") == 0
        shares[name] = self.take("ffq")
        return number, {"name": name, "shape": SHAPES[shape]}

    def map(self):
        title, columns = self.string(), self.list("i", self.string)
        paths = self.list("i", lambda: self.take("i" * (len(columns) + 1)))
        assert self.take("h") == 0 and len({path[1:] for path in paths}) == len(paths)
        return {"title": title, "columns": columns, "paths": [path[1:-1] for path in paths]}


def check_previews(previews, drawables):
    groups = collections.defaultdict(list)
    for drawable in drawables:
        groups[drawable["shape"], drawable["rows"]].append(drawable)
    assert len(previews) == len(groups)
    for preview in previews:
        group = groups[preview["shape"], preview["rows"]]
        start, end = preview["range"]
        assert (start, end) == (min(min(d["times"]) for d in group), max(max(d["times"]) for d in group))
        for category, inclusive, exclusive, count in preview["weights"]:
            lengths = [abs(d["times"][-1] - d["times"][0]) for d in group if d["category"] == category]
            assert count == len(lengths) and 0 <= exclusive <= inclusive
            assert abs(inclusive * (end - start) - sum(lengths)) <= 1e-6 * sum(lengths)


def read_node(offset, size):
    """Returns its place, and all the drawables in and below it."""
    node = Block(offset, size)
    place = start, end, depth, position, _, _ = node.place()
    assert place[4:] == (offset, size) and size <= largest and start < end
    drawables = []
    for is_state in False, True:
        some = node.list("i", node.drawable)
        order = [(min(d["times"]), -max(d["times"])) for d in some]
        assert order == sorted(order) and all(start <= a and -b <= end for a, b in order)
        assert all((d["shape"] == "state") == is_state for d in some)
        drawables += some
    for number in range(node.take("i")):
        child = node.place()
        assert child[0] == start and child[2:4] == (depth - 1, 2 * position + number)
        start = child[1]
        previews = node.list("i", node.preview) + node.list("i", node.preview)
        found, below = read_node(*child[4:])
        assert found == child
        check_previews(previews, below)
        drawables += below
    assert node.at == node.end and (depth == 0 or start == end)
    return place, drawables


def check_nesting(drawables):
    stacks = collections.defaultdict(list)
    for state in sorted((d for d in drawables if d["shape"] == "state"),
                        key=lambda d: (d["times"][0], -d["times"][1])):
        stack = stacks[state["rows"]]
        while stack and stack[-1] <= state["times"][0]:
            stack.pop()
        assert not stack or state["times"][1] <= stack[-1], state
        stack.append(state["times"][1])


header = Block(0, 108)
assert header.string() == "SLOG 2.0.6"
_, _, depth, largest = header.take("hihi")
categories, _, maps, root = (header.take("qi") for _ in range(4))
categories, maps, shares = Block(*categories), Block(*maps), {}
legend = dict(categories.list("i", categories.category))
maps = maps.list("i", maps.map)
place, drawables = read_node(*root)
assert place[2] == depth
check_nesting(drawables)
assert all(row < len(one["paths"]) for one in maps for d in drawables for row in d["rows"])
json.dump({"depth": depth, "maps": maps, "shares": shares, "drawables": drawables}, sys.stdout)
