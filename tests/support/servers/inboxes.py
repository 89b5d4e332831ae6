"""A mail server and a webhook on loopback, for notifications to reach."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.processes import free_port

SECRET = "s3cr3t-t0ken"


class Webhook:
    """`messages` holds title and body. Any `status` but 200 is an outage."""

    def __init__(self):
        self.messages, self.status, self.refused = [], 200, 0
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), inbox.status
                if status == 200:
                    inbox.messages.append((sent["title"], sent["message"]))
                else:
                    inbox.refused += 1
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}/{SECRET}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class MailServer:
    """`messages` holds subject and text, and `mails` the whole of each."""

    def __init__(self):
        self.mails, port = [], free_port()
        self._controller = Controller(self, hostname="127.0.0.1", port=port, ready_timeout=30)
        self.url = f"mailto://127.0.0.1:{port}?from=gateway@plant.example&to=shift@plant.example"

    @property
    def messages(self):
        return [(mail["Subject"], mail.get_body(("plain",)).get_content()) for mail in self.mails]

    async def handle_DATA(self, _server, _session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
