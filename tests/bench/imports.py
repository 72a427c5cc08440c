"""A small job behind the imports of a typical script. It serves as a handler and as a command."""
import decimal
import importlib
import json
import sys

for name in ("asyncio", "email.message", "http.client", "sqlite3", "xml.dom.minidom"):
    importlib.import_module(name)

for line in sys.stdin:
    job = json.loads(line)
    print(json.dumps({"id": job["id"], "result": str(decimal.Decimal(job["payload"]).sqrt())}), flush=True)
