"""Who may see the page: this machine, or whoever holds the token."""

import hashlib
import hmac
import re
from urllib.parse import parse_qs

from aiohttp import web

from edge_agent.config.sections.outputs import Web, is_loopback
from edge_agent.core.errors import UnusableSecret
from edge_agent.outputs.web.server import read_body

SHORTEST_TOKEN, LONGEST_TOKEN = 16, 512
COOKIE_LIFE_S = 400 * 86400  # the most that browsers grant


def _digest(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


def is_from_the_page(request: web.BaseRequest) -> bool:
    """False for whatever another web site can make a browser send. A program that is no browser names no site."""
    if request.content_type != "application/json":  # a browser asks before it sends this type for another site
        return False
    if site := request.headers.get("Sec-Fetch-Site"):  # unlike Host, a proxy leaves this alone
        return site == "same-origin"
    return request.headers.get("Origin", f"://{request.host}").partition("://")[2] == request.host


class Access:
    def __init__(self, settings: Web, place: str, sign_in_page: bytes) -> None:
        self._sign_in_page = sign_in_page
        self._cookie = f"edge-agent-{settings.listen.port}"  # cookies ignore ports
        self._digest = None
        if settings.token_file is None:
            return
        place, cure = f"{place}, token_file", f"Make one with: openssl rand -hex 16 > {settings.token_file}"
        try:
            with settings.token_file.open(encoding="utf-8-sig", errors="replace") as file:
                token = file.read(2 * LONGEST_TOKEN).strip()
        except OSError as error:
            raise UnusableSecret(place, f"cannot read {settings.token_file} ({error.strerror})", cure) from None
        if not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},{LONGEST_TOKEN}}}", token):
            rule = f"{SHORTEST_TOKEN} to {LONGEST_TOKEN} ASCII characters with no space"
            raise UnusableSecret(place, f"the file does not hold a token of {rule}", cure)
        self._digest = _digest(token)

    def refusal(self, request: web.BaseRequest) -> web.Response | None:
        """What to answer instead of the thing asked for, if anything."""
        if self._digest is None:
            # A site can point its own name at 127.0.0.1, but the browser still sends that name.
            if is_loopback(re.sub(r":\d+$", "", request.headers.get("Host", "")).strip("[]")):
                return None
            return web.Response(status=403, text="Open this page as localhost or 127.0.0.1, or set [web] token_file.\n")
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_right(_digest(bearer)):
            return None
        # A "+" that was pasted into an address arrives as a space, and no token holds one.
        offered = request.query.get("token")
        right = offered is not None and self._is_right(_digest(offered.strip().replace(" ", "+")))
        if right or self._is_right(request.cookies.get(self._cookie, "")):
            return self._welcome() if offered is not None and request.path == "/" else None
        return self._ask_for_token(was_wrong=offered is not None)

    async def sign_in(self, request: web.BaseRequest) -> web.Response:
        token = parse_qs((await read_body(request)).decode(errors="replace")).get("token", [""])[0]
        return self._welcome() if self._is_right(_digest(token)) else self._ask_for_token(was_wrong=True)

    def _welcome(self) -> web.Response:
        assert self._digest
        response = web.Response(status=303, headers={"Location": "./"})  # takes the token off the screen
        response.set_cookie(self._cookie, self._digest, max_age=COOKIE_LIFE_S, httponly=True, samesite="Lax")
        return response

    def _ask_for_token(self, was_wrong: bool) -> web.Response:
        page = self._sign_in_page.replace(b"<!--refusal-->", b"That is not the token. Try again." if was_wrong else b"")
        return web.Response(status=401, body=page, content_type="text/html", headers={"WWW-Authenticate": "Bearer"})

    def _is_right(self, digest: str) -> bool:
        return digest.isascii() and hmac.compare_digest(digest, self._digest or "")
