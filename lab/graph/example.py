"""The graph that a newcomer starts with."""

GRAPH = {
    "name": "noisy sensor",
    "rate_hz": 1000,
    "nodes": {
        "wave": {"kind": "sine", "hz": 5, "amplitude": 1},
        "hiss": {"kind": "noise", "amplitude": 0.6, "seed": 7},
        "sensor": {"kind": "add", "in": ["wave", "hiss"]},
        "smooth": {"kind": "lowpass", "in": "sensor", "cutoff_hz": 200},
        "out": {"kind": "scope", "in": "smooth"},
    },
}
