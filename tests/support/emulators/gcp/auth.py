"""OAuth's token endpoint, STS, impersonation and the metadata server."""

import base64
import functools
import json
import secrets
import time

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from ..server import Emulator, Response, route
from .errors import api_error, invalid, oauth_error
from .model import parse_body, timestamp

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
GOOGLE_TOKEN_URL = "https://oauth2.googleapis.com/token"
JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
EXCHANGE_GRANT = "urn:ietf:params:oauth:grant-type:token-exchange"
ACCESS_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:access_token"
JWT_TYPE = "urn:ietf:params:oauth:token-type:jwt"
AUDIENCE = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/p"
KEY_ID = "emulated-key"
ALLOWED_SKEW = 300
METADATA_HEADER = {"Metadata-Flavor": "Google"}


@functools.cache
def private_key(label="right"):
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def _decode_part(part):
    if set(part) & set("=+/"):
        raise ValueError("not unpadded base64url")
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))


class TokenServices(Emulator):
    def __init__(self, project, **options):
        super().__init__(**options)
        self.project = project
        self.email = f"tester@{project}.iam.gserviceaccount.com"
        self.token_seconds = 3599
        self.tokens = {}  # each one issued, to its expiry; clear it to revoke them all
        self.client_secret, self.refresh_token, self.subject_token = (
            secrets.token_urlsafe(24) for _ in range(3))
        self.key_file = self.write_credentials(self.service_account(), "key.json")

    # Credentials that it accepts.

    def service_account(self, key="right"):
        """Any other label gives a well-formed key that the service does not know."""
        pem = private_key(key).private_bytes(serialization.Encoding.PEM,
                                             serialization.PrivateFormat.PKCS8,
                                             serialization.NoEncryption())
        return {"type": "service_account", "project_id": self.project, "private_key_id": KEY_ID,
                "private_key": pem.decode(), "client_email": self.email,
                "token_uri": f"{self.url}/token"}

    def authorized_user(self):
        return {"type": "authorized_user", "client_id": "emulated-client",
                "client_secret": self.client_secret, "refresh_token": self.refresh_token,
                "token_uri": f"{self.url}/token"}

    def external_account(self):
        source = self.directory / "subject-token"
        source.write_text(self.subject_token)
        return {"type": "external_account", "audience": AUDIENCE, "subject_token_type": JWT_TYPE,
                "token_url": f"{self.url}/v1/token", "credential_source": {"file": str(source)}}

    @property
    def impersonation_url(self):
        return f"{self.url}/v1/projects/-/serviceAccounts/{self.email}:generateAccessToken"

    def impersonated(self, source):
        return {"type": "impersonated_service_account", "source_credentials": source,
                "service_account_impersonation_url": self.impersonation_url}

    def write_credentials(self, credentials, name="credentials.json"):
        path = self.directory / name
        path.touch(0o600)
        path.write_text(json.dumps(credentials))
        return path

    def secrets(self):
        """Strings that must show up nowhere."""
        return [*self.tokens, *self.service_account()["private_key"].splitlines()[1:-2],
                self.client_secret, self.refresh_token, self.subject_token]

    # Tokens.

    def authenticate(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer" or self.tokens.get(token, 0) <= time.time():
            raise api_error("UNAUTHENTICATED", "Request had invalid authentication credentials.")

    def issue_token(self):
        token = "ya29." + secrets.token_urlsafe(900)
        self.tokens[token] = time.time() + self.token_seconds
        return token

    def _token_reply(self):
        return {"access_token": self.issue_token(), "expires_in": self.token_seconds,
                "token_type": "Bearer"}

    @staticmethod
    def _form(request):
        if not request.headers.get("Content-Type", "").startswith(
                "application/x-www-form-urlencoded"):
            raise oauth_error("invalid_request", "The body must be a form.")
        return request.form()

    @route("POST", "/token", "token")
    def grant(self, request):
        form = self._form(request)
        if form.get("grant_type") == JWT_GRANT:
            self._verify_jwt(form.get("assertion", ""))
        elif form.get("grant_type") != "refresh_token":
            raise oauth_error("unsupported_grant_type", "Invalid grant_type.")
        elif (form.get("client_id"), form.get("client_secret")) != ("emulated-client",
                                                                    self.client_secret):
            raise oauth_error("invalid_client", "Unauthorized", 401)
        elif form.get("refresh_token") != self.refresh_token:
            raise oauth_error("invalid_grant", "Token has been expired or revoked.")
        elif "scope" in form:
            raise oauth_error("invalid_scope", "Bad Request")
        return self._token_reply()

    def _verify_jwt(self, assertion):
        try:
            header, claims, signature = map(_decode_part, assertion.split("."))
            private_key("right").public_key().verify(
                signature, assertion.rpartition(".")[0].encode(), padding.PKCS1v15(),
                hashes.SHA256())
            header, claims = json.loads(header), json.loads(claims)
        except (ValueError, InvalidSignature):
            raise oauth_error("invalid_grant", "Invalid JWT Signature.") from None
        if header.get("alg") != "RS256" or header.get("kid", KEY_ID) != KEY_ID:
            raise oauth_error("invalid_grant", "Invalid JWT Signature.")
        if claims.get("iss") != self.email or "sub" in claims:
            raise oauth_error("invalid_grant", "Invalid grant: account not found")
        if claims.get("aud") not in (GOOGLE_TOKEN_URL, f"{self.url}/token"):
            raise oauth_error("invalid_grant", "Invalid JWT: Failed audience check.")
        if SCOPE not in claims.get("scope", "").split():
            raise oauth_error("invalid_scope", "Invalid OAuth scope or ID token audience provided.")
        issued, ends = claims.get("iat", 0), claims.get("exp", 0)
        if not issued - ALLOWED_SKEW <= time.time() < ends <= issued + 3600:
            raise oauth_error("invalid_grant", "Invalid JWT: Token must be a short-lived token "
                              "(60 minutes) and in a reasonable timeframe.")

    @route("POST", "/v1/token", "sts")
    def exchange(self, request):
        form = self._form(request)
        wanted = {"grant_type": EXCHANGE_GRANT, "audience": AUDIENCE, "scope": SCOPE,
                  "requested_token_type": ACCESS_TOKEN_TYPE, "subject_token_type": JWT_TYPE}
        for key, value in wanted.items():
            if form.get(key) != value:
                raise oauth_error("invalid_request", f"Invalid value for \"{key}\".")
        if form.get("subject_token") != self.subject_token:
            raise oauth_error("invalid_grant", "Unable to parse the ID Token.")
        return {**self._token_reply(), "issued_token_type": ACCESS_TOKEN_TYPE}

    @route("POST", "/v1/projects/-/serviceAccounts/(?P<email>[^/]+):generateAccessToken",
           "impersonate")
    def impersonate(self, request, email):
        self.authenticate(request)
        body = parse_body(request, {"scope": [str], "lifetime": str, "delegates": [str]})
        if SCOPE not in body.get("scope", []):
            raise invalid("Scope required.")
        if email != self.email:
            raise api_error("PERMISSION_DENIED",
                            "Permission 'iam.serviceAccounts.getAccessToken' denied on resource")
        token = self.issue_token()
        return {"accessToken": token, "expireTime": timestamp(int(self.tokens[token]))}

    @route("GET", "/(?P<path>|computeMetadata/v1/.*)", "metadata")
    def metadata(self, request, path):
        if request.headers.get("Metadata-Flavor") != "Google":
            return Response.html(403, "Forbidden")
        if path.endswith("/instance/service-accounts/default/token"):
            return Response.json(self._token_reply(), headers=METADATA_HEADER)
        if path == "" or path.endswith("/project/project-id"):
            return Response(200, self.project.encode(), "application/text", METADATA_HEADER)
        return Response.html(404, "Not Found")
