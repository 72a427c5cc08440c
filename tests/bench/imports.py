"""A small job behind the imports of a typical script. It serves as a handler and as a command."""
import asyncio
import decimal
import email.message
import http.client
import json
import sqlite3
import sys
import xml.dom.minidom

for line in sys.stdin:
    job = json.loads(line)
    print(json.dumps({"id": job["id"], "result": str(decimal.Decimal(job["payload"]).sqrt())}), flush=True)
