"""A service that keeps small objects, which Python's allocator takes from mappings of its own."""

import sys


class Session:
    def __init__(self, number, previous=None):
        self.previous = previous
        self.data = {"user": str(number), "time": float(number)}


recent = {}
sessions = []
newest = bookmark = None
print("ready", flush=True)
for line in sys.stdin:
    for number in range(100_000):
        if line == "chain\n":
            newest = Session(number, newest)
            if number == 50_000 and not bookmark:
                bookmark = newest  # It is nearer than `newest` to what came before.
        else:
            recent[number % 100] = Session(number)
            sessions.append(Session(number))
    print("served", flush=True)
