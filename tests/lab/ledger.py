"""Each line of JSON that the lab prints goes into the ledger, after the answer that it records."""

import json
import threading

from harness.api import succeeded

printing = threading.Lock()


def acknowledge(kind, **fields):
    with printing:
        print(json.dumps({"kind": kind, **fields}), flush=True)


def finish(api, operation_id):
    acknowledge("operation", id=operation_id)
    operation = api.await_operation(operation_id)
    result = succeeded(operation)
    acknowledge("outcome", operation=operation)
    return result
