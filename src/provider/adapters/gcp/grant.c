#include "provider/adapters/gcp/grant.h"

#include "base/wait.h"
#include "provider/lib/http/url.h"

#define SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define GOOGLE_TOKEN_URL "https://oauth2.googleapis.com/token"
#define USUAL_LIFETIME 3600
#define LONGEST_LIFETIME 43200
#define MAX_TOKEN_REPLY ((gsize) 256 * 1024)
#define METADATA_SILENCE DFS_SECONDS (5)

G_DEFINE_AUTOPTR_CLEANUP_FUNC (EVP_MD_CTX, EVP_MD_CTX_free)

typedef struct
{
  DfsHttp *http;
  const char *source; /* for messages */
  GCancellable *cancellable;
} Grant;

DfsGcpToken *
dfs_gcp_token_ref (DfsGcpToken *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
token_clear (gpointer data)
{
  DfsGcpToken *self = data;
  g_free (self->value);
  g_free (self->quota_project);
}

void
dfs_gcp_token_unref (DfsGcpToken *self)
{
  g_atomic_rc_box_release_full (self, token_clear);
}

/* Reads both OAuth's reply and that of the impersonation service. */
static DfsGcpToken *
read_token (json_object *body)
{
  const char *value = dfs_json_get_string (body, "access_token");
  gint64 lifetime = dfs_json_get_int (body, "expires_in", USUAL_LIFETIME);
  if (value == NULL)
    value = dfs_json_get_string (body, "accessToken");
  if (value == NULL || *value == '\0')
    return NULL;
  gint64 left = dfs_json_get_time (body, "expireTime") - dfs_real_time () / G_USEC_PER_SEC;
  /* A token that arrives expired only shows that our clock is ahead. */
  if (left > 0)
    lifetime = left;

  DfsGcpToken *token = g_atomic_rc_box_new0 (DfsGcpToken);
  token->value = g_strdup (value);
  token->lifetime = CLAMP (lifetime, 0, LONGEST_LIFETIME);
  return token;
}

static void
explain_refusal (const Grant *self, const DfsHttpReply *reply, json_object *body,
                 const char *secret, const char *remedy, GError **error)
{
  const char *const passing[] = { "internal_failure", "server_error", "temporarily_unavailable",
                                  NULL };
  const char *code = dfs_json_get_string (body, "error");
  const char *detail = dfs_json_get_string (body, "error_description");
  if (detail == NULL)
    detail = dfs_json_get_string (dfs_json_get (body, "error", json_type_object), "message");
  g_autoptr (GString) message = g_string_new (code);
  if (detail != NULL)
    g_string_append_printf (message, "%s%s", code != NULL ? ": " : "", detail);
  if (secret != NULL && *secret != '\0')
    g_string_replace (message, secret, "***", 0);

  gboolean again = dfs_http_reply_is_ok (reply) || reply->status >= DFS_HTTP_SERVER_ERROR
                   || reply->status == DFS_HTTP_REQUEST_TIMEOUT
                   || reply->status == DFS_HTTP_TOO_MANY_REQUESTS
                   || (code != NULL && g_strv_contains (passing, code));
  dfs_http_reply_fail (reply, again ? DFS_ERROR_NOT_RUN : DFS_ERROR_DENIED, again ? NULL : remedy,
                       "the token service", message->str, error);
  g_prefix_error (error, "No access token for the credentials from %s: ", self->source);
}

/* @secret: (nullable): what the request's body holds that no message may */
static DfsGcpToken *
ask (const Grant *self, DfsHttpRequest *request, const char *secret, const char *remedy,
     GError **error)
{
  g_autoptr (GError) failure = NULL;
  request->max_reply = MAX_TOKEN_REPLY;
  g_autoptr (DfsHttpReply) reply = dfs_http_send (self->http, request, self->cancellable, &failure);
  if (reply == NULL)
    {
      /* Whatever the outcome of this request, the call that needs the token was not made. */
      if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN)
          || dfs_error_is (failure, DFS_ERROR_NOT_RUN))
        dfs_fail (error, DFS_ERROR_NOT_RUN, request->metadata_server ? remedy : NULL, "%s",
                  failure->message);
      else
        dfs_propagate (error, &failure);
      return NULL;
    }
  g_autoptr (json_object) body = dfs_json_parse_bytes (reply->body);
  DfsGcpToken *token = dfs_http_reply_is_ok (reply) ? read_token (body) : NULL;
  if (token == NULL)
    explain_refusal (self, reply, body, secret, remedy, error);
  return token;
}

static DfsGcpToken *
post_form (const Grant *self, const char *url, const GString *form, const char *secret,
           const char *remedy, GError **error)
{
  g_autoptr (GBytes) body = g_bytes_new_static (form->str, form->len);
  DfsHttpRequest request = { .method = "POST",
                             .url = url != NULL ? url : GOOGLE_TOKEN_URL,
                             .body = body,
                             .content_type = "application/x-www-form-urlencoded" };
  return ask (self, &request, secret, remedy, error);
}

static void
add_jwt_part (GString *jwt, const void *bytes, gsize length)
{
  g_autofree char *text = g_base64_encode (bytes, length);
  g_strdelimit (g_strdelimit (text, "+", '-'), "/", '_');
  g_string_append_printf (jwt, "%s%.*s", jwt->len != 0 ? "." : "", (int) strcspn (text, "="), text);
}

static void
add_jwt_json (GString *jwt, json_object *value)
{
  const char *text = dfs_json_text (value);
  add_jwt_part (jwt, text, strlen (text));
}

static gboolean
sign_jwt (GString *jwt, json_object *account, GError **error)
{
  g_autoptr (EVP_PKEY) key = dfs_gcp_account_read_key (account);
  g_autoptr (EVP_MD_CTX) context = EVP_MD_CTX_new ();
  size_t length = (size_t) EVP_PKEY_get_size (key);
  g_autofree guchar *signature = g_malloc (length);
  if (EVP_DigestSignInit (context, NULL, EVP_sha256 (), NULL, key) != 1
      || EVP_DigestSign (context, signature, &length, (const guchar *) jwt->str, jwt->len) != 1)
    return dfs_fail (error, DFS_ERROR_CONFIG, "Make a new key for the service account",
                     "OpenSSL cannot sign with the service account's key");
  add_jwt_part (jwt, signature, length);
  return TRUE;
}

static DfsGcpToken *
grant_service_account (const Grant *self, json_object *account, GError **error)
{
  const char *key_id = dfs_json_get_string (account, "private_key_id");
  g_autoptr (json_object) header = json_object_new_object ();
  dfs_json_set_string (header, "alg", "RS256");
  dfs_json_set_string (header, "typ", "JWT");
  if (key_id != NULL)
    dfs_json_set_string (header, "kid", key_id);

  gint64 now = dfs_real_time () / G_USEC_PER_SEC;
  g_autoptr (json_object) claims = json_object_new_object ();
  dfs_json_set_string (claims, "iss", dfs_json_get_string (account, "client_email"));
  dfs_json_set_string (claims, "scope", SCOPE);
  dfs_json_set_string (claims, "aud", GOOGLE_TOKEN_URL);
  dfs_json_set_int (claims, "iat", now);
  dfs_json_set_int (claims, "exp", now + USUAL_LIFETIME);

  g_autoptr (GString) jwt = g_string_new (NULL);
  add_jwt_json (jwt, header);
  add_jwt_json (jwt, claims);
  if (!sign_jwt (jwt, account, error))
    return NULL;
  g_autoptr (GString) form = g_string_new (NULL);
  dfs_url_add_field (form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
  dfs_url_add_field (form, "assertion", jwt->str);
  return post_form (self, dfs_json_get_string (account, "token_uri"), form, jwt->str,
                    "Put a current key of the service account in that file, and check that this "
                    "machine's clock is right",
                    error);
}

static void
copy_field (GString *form, json_object *account, const char *field)
{
  dfs_url_add_field (form, field, dfs_json_get_string (account, field));
}

static DfsGcpToken *
grant_user (const Grant *self, json_object *account, GError **error)
{
  g_autoptr (GString) form = g_string_new (NULL);
  dfs_url_add_field (form, "grant_type", "refresh_token");
  copy_field (form, account, "client_id");
  copy_field (form, account, "client_secret");
  copy_field (form, account, "refresh_token");
  return post_form (self, dfs_json_get_string (account, "token_uri"), form,
                    dfs_json_get_string (account, "refresh_token"),
                    "Run 'gcloud auth application-default login' again", error);
}

static DfsGcpToken *
grant_external (const Grant *self, json_object *account, GError **error)
{
  g_autofree char *subject = dfs_gcp_account_read_subject (account, error);
  if (subject == NULL)
    return NULL;
  g_autoptr (GString) form = g_string_new (NULL);
  dfs_url_add_field (form, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
  dfs_url_add_field (form, "scope", SCOPE);
  dfs_url_add_field (form, "requested_token_type", "urn:ietf:params:oauth:token-type:access_token");
  dfs_url_add_field (form, "subject_token", subject);
  copy_field (form, account, "audience");
  copy_field (form, account, "subject_token_type");

  const char *project = dfs_json_get_string (account, "workforce_pool_user_project");
  if (project != NULL)
    {
      g_autoptr (json_object) options = json_object_new_object ();
      dfs_json_set_string (options, "userProject", project);
      dfs_url_add_field (form, "options", dfs_json_text (options));
    }
  return post_form (self, dfs_json_get_string (account, "token_url"), form, subject,
                    "Check that the subject token is fresh and that the identity pool accepts it",
                    error);
}

static DfsGcpToken *
impersonate (const Grant *self, json_object *account, const char *url, const DfsGcpToken *source,
             GError **error)
{
  json_object *options = dfs_json_get (account, "service_account_impersonation", json_type_object);
  json_object *delegates = dfs_json_get (account, "delegates", json_type_array);
  g_autofree char *lifetime =
      g_strdup_printf ("%" G_GINT64_FORMAT "s",
                       dfs_json_get_int (options, "token_lifetime_seconds", USUAL_LIFETIME));
  g_autoptr (json_object) body = json_object_new_object ();
  json_object_array_add (dfs_json_add_array (body, "scope"), json_object_new_string (SCOPE));
  dfs_json_set_string (body, "lifetime", lifetime);
  if (dfs_json_length (delegates) != 0)
    json_object_object_add (body, "delegates", json_object_get (delegates));

  DfsHttpRequest request = { .method = "POST", .url = url, .bearer = source->value, .json = body };
  return ask (
      self, &request, NULL,
      "Grant the source account roles/iam.serviceAccountTokenCreator on the service account",
      error);
}

static DfsGcpToken *
grant_account (const Grant *self, json_object *account, GError **error)
{
  /* Each impersonation wraps its source, so the innermost account comes first. */
  g_autoptr (GPtrArray) chain = g_ptr_array_new ();
  json_object *inner = account;
  g_ptr_array_add (chain, inner);
  while (g_str_equal (dfs_json_get_string (inner, "type"), "impersonated_service_account"))
    {
      inner = dfs_json_get (inner, "source_credentials", json_type_object);
      g_ptr_array_insert (chain, 0, inner);
    }

  const char *type = dfs_json_get_string (inner, "type");
  DfsGcpToken *token = NULL;
  if (g_str_equal (type, "service_account"))
    token = grant_service_account (self, inner, error);
  else if (g_str_equal (type, "authorized_user"))
    token = grant_user (self, inner, error);
  else
    token = grant_external (self, inner, error);

  for (guint i = 0; token != NULL && i < chain->len; i++)
    {
      const char *url = dfs_json_get_string (chain->pdata[i], "service_account_impersonation_url");
      if (url == NULL)
        continue;
      g_autoptr (DfsGcpToken) source = token;
      token = impersonate (self, chain->pdata[i], url, source, error);
    }
  return token;
}

static DfsGcpToken *
grant_metadata (const Grant *self, const char *url, GError **error)
{
  const char *const headers[] = { "Metadata-Flavor", "Google", NULL };
  DfsHttpRequest request = { .method = "GET",
                             .url = url,
                             .headers = headers,
                             .silence = METADATA_SILENCE,
                             .metadata_server = TRUE };
  return ask (self, &request, NULL,
              "credentials.metadata needs a Google Cloud machine with a service account attached",
              error);
}

DfsGcpToken *
dfs_gcp_grant (const DfsGcpCredentials *credentials, DfsHttp *http, GCancellable *cancellable,
               GError **error)
{
  Grant grant = { http, credentials->file != NULL ? credentials->file : "the metadata server",
                  cancellable };
  g_autoptr (json_object) account = NULL;
  DfsGcpToken *token = NULL;
  if (credentials->metadata_url != NULL)
    token = grant_metadata (&grant, credentials->metadata_url, error);
  else
    account = dfs_gcp_credentials_load (credentials, error);
  if (account != NULL)
    token = grant_account (&grant, account, error);

  const char *project = credentials->quota_project != NULL
                            ? credentials->quota_project
                            : dfs_json_get_string (account, "quota_project_id");
  if (token != NULL && project != NULL && *project != '\0')
    token->quota_project = g_strdup (project);
  return token;
}
