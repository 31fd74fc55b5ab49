"""As much of Cloud Storage's JSON API as gcsfs and TensorStore use, in memory and on loopback."""

import email
import http.server
import itertools
import json
import re
import sys
import threading
import urllib.parse


class Server(http.server.ThreadingHTTPServer):
    """Every bucket exists. `before_upload` may hold an object's upload up, or refuse it.

    `before_request` may change the objects, as another machine would.
    """

    request_queue_size = 128  # TensorStore opens many connections at once.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.numbers = itertools.count(1)
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that hangs up is no fault, and must not show among the product's messages."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def reset(self):
        self.objects, self.uploads = {}, {}
        self.before_upload = lambda path: True
        self.before_request = lambda: None

    def put(self, path, content):
        self.objects[path] = content, next(self.numbers)

    def below(self, prefix):
        """The objects' contents, by the rest of their paths."""
        objects = self.objects.copy().items()
        return {path.removeprefix(prefix): x[0] for path, x in objects if path.startswith(prefix)}

    def environment(self):
        """Points every client here, and keeps each from looking for credentials or metadata."""
        return {
            "STORAGE_EMULATOR_HOST": self.url,
            "TENSORSTORE_GCS_HTTP_URL": self.url,
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "GOOGLE_APPLICATION_CREDENTIALS": "/absent.json",
            "GCE_METADATA_ROOT": self.url.removeprefix("http://"),
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "NO_GCE_CHECK": "true",
        }


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle_request(self):
        self.server.before_request()
        url = urllib.parse.urlsplit(self.path)
        self.query = dict(urllib.parse.parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bucket, rest = re.search(r"/b/([^/]+)(.*)", url.path).groups()
        name = urllib.parse.unquote(rest.removeprefix("/o").removeprefix("/"))
        if url.path.startswith("/upload"):
            self.upload(bucket, body)
        elif not rest:
            self.answer(200, {"kind": "storage#bucket", "name": bucket})
        elif not name:
            self.list(bucket)
        else:
            self.use(f"{bucket}/{name}")

    do_GET = do_POST = do_PUT = do_DELETE = handle_request

    def upload(self, bucket, body):
        kind, name = self.query.get("uploadType"), self.query.get("name")
        if kind == "resumable":
            number = str(next(self.server.numbers))
            self.server.uploads[number] = name or json.loads(body)["name"]
            place = f"{self.server.url}/upload/storage/v1/b/{bucket}/o?upload_id={number}"
            return self.answer(200, {}, Location=place)
        if kind == "multipart":
            header = f"Content-Type: {self.headers['Content-Type']}\n\n".encode()
            boundary = b"\n--" + email.message_from_bytes(header).get_boundary().encode()
            first, second = (part.split(b"\n\n", 1)[1] for part in body.split(boundary)[:2])
            name, body = json.loads(first)["name"], second
        path = f"{bucket}/{name or self.server.uploads[self.query['upload_id']]}"
        if not self.server.before_upload(path):
            return self.refuse(403, "the upload was refused")
        if self.holds(path):
            self.server.put(path, body)
            self.answer(200, self.describe(path))

    def list(self, bucket):
        prefix, items, folders = self.query.get("prefix", ""), [], set()
        for rest in sorted(self.server.below(f"{bucket}/{prefix}")):
            if self.query.get("delimiter") and "/" in rest:
                folders.add(f"{prefix}{rest.partition('/')[0]}/")
            else:
                items.append(self.describe(f"{bucket}/{prefix}{rest}"))
        self.answer(200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)})

    def use(self, path):
        if path not in self.server.objects:
            return self.refuse(404, "No such object")
        if not self.holds(path):
            return None
        if self.command == "DELETE":
            del self.server.objects[path]
            return self.answer(204, b"")
        if self.query.get("alt") != "media":
            return self.answer(200, self.describe(path))
        content, generation = self.server.objects[path]
        headers = {"x-goog-generation": generation, "x-goog-metageneration": 1}
        if not (wanted := self.headers.get("Range")):
            return self.answer(200, content, **headers)
        first, last = wanted.removeprefix("bytes=").split("-")
        start = int(first) if first else len(content) - int(last)
        part = content[start : int(last) + 1 if first and last else None]
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
        return self.answer(206, part, **headers)

    def holds(self, path):
        """Whether the request's conditions hold. If not, it has been answered."""
        generation = str(self.server.objects.get(path, (b"", 0))[1])
        if self.query.get("ifGenerationMatch", generation) != generation:
            return self.refuse(412, "Precondition failed")
        if self.query.get("ifGenerationNotMatch") == generation:
            return self.answer(304, b"")
        return True

    def describe(self, path):
        content, generation = self.server.objects.get(path, (b"", 0))
        bucket, name = path.split("/", 1)
        return {
            "kind": "storage#object",
            "bucket": bucket,
            "name": name,
            "size": str(len(content)),
            "generation": str(generation),
            "metageneration": "1",
            "updated": "2025-01-01T00:00:00.000Z",
        }

    def refuse(self, status, message):
        self.answer(status, {"error": {"code": status, "message": message}})

    def answer(self, status, content, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
