"""Accepts a job with 200 at once, and does it a second later. Load: one POST. Usage: queued_server.py PORT"""
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch

torch.cuda.synchronize()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()

    def do_POST(self) -> None:
        threading.Timer(1, lambda: torch.ones(2 << 30, dtype=torch.uint8, device="cuda")).start()
        self.do_GET()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
