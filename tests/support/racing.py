import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def at_once(functions):
    """Call each on its own thread and database connection, and return what they return."""
    barrier = threading.Barrier(len(functions))

    def run(function):
        try:
            connection.ensure_connection()
            barrier.wait()
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))
