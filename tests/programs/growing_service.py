"""A service that keeps small objects, which Python's allocator takes from mappings of its own."""

import sys

sessions = None
print("ready", flush=True)
for _ in sys.stdin:
    for number in range(200_000):
        sessions = (sessions, float(number), str(number))
    print("served", flush=True)
