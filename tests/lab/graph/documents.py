def graph(rate_hz=1000, **nodes):
    return {"rate_hz": rate_hz, "nodes": nodes}


def node(kind, source=None, **parameters):
    return {"kind": kind, **({} if source is None else {"in": source}), **parameters}
