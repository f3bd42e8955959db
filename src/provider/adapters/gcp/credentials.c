#include "provider/adapters/gcp/credentials.h"

#include "provider/lib/http/http.h"
#include "provider/lib/http/key.h"
#include "provider/lib/http/url.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define GET_CREDENTIALS                                                                            \
  "Name a service account's JSON key with credentials.file, credentials.secret or "                \
  "GOOGLE_APPLICATION_CREDENTIALS; or run 'gcloud auth application-default login'; or, on "        \
  "Google Cloud, set credentials.metadata=true"
#define RENEW_FILE "Download or generate the credentials file again, and use it unchanged"
#define RENEW_SUBJECT "Have your identity provider write its token to that file"

G_DEFINE_AUTOPTR_CLEANUP_FUNC (BIO, BIO_free)

static const struct
{
  const char *type;
  const char *fields[4];
} types[] = {
  { "service_account", { "client_email", "private_key" } },
  { "authorized_user", { "client_id", "client_secret", "refresh_token" } },
  { "external_account", { "audience", "subject_token_type", "token_url" } },
  { "impersonated_service_account", { "service_account_impersonation_url" } },
};

static const char *
get_variable (const char *name, const char *fallback)
{
  const char *value = g_getenv (name);
  return value != NULL && *value != '\0' ? value : fallback;
}

static gboolean
use_metadata (DfsGcpCredentials *self, const DfsPoolConfig *config, GError **error)
{
  if (config->credentials_file != NULL)
    return dfs_pool_config_fail (config, "credentials.metadata", error, "Remove one of the two",
                                 "the pool also names a credentials file or secret");
  const char *host = get_variable ("GCE_METADATA_HOST",
                                   get_variable ("GCE_METADATA_ROOT", "metadata.google.internal"));
  if (!g_regex_match_simple ("^[][A-Za-z0-9.:-]+\\z", host, 0, 0))
    return dfs_pool_config_fail (config, "credentials.metadata", error,
                                 "Set it to HOST or HOST:PORT, or unset it",
                                 "GCE_METADATA_HOST does not name a host");
  self->metadata_url = g_strconcat (
      "http://", host, "/computeMetadata/v1/instance/service-accounts/default/token", NULL);
  return TRUE;
}

gboolean
dfs_gcp_credentials_init (DfsGcpCredentials *self, const DfsPoolConfig *config, GError **error)
{
  gboolean metadata = FALSE;
  if (!dfs_pool_config_get_bool (config, "credentials.metadata", &metadata, error))
    return FALSE;
  self->quota_project = g_strdup (get_variable ("GOOGLE_CLOUD_QUOTA_PROJECT", NULL));
  if (metadata)
    return use_metadata (self, config, error);

  g_autofree char *gcloud = g_build_filename (g_get_home_dir (), ".config", "gcloud", NULL);
  g_autofree char *usual = g_build_filename (get_variable ("CLOUDSDK_CONFIG", gcloud),
                                             "application_default_credentials.json", NULL);
  const char *file = config->credentials_file != NULL
                         ? config->credentials_file
                         : get_variable ("GOOGLE_APPLICATION_CREDENTIALS", usual);
  self->is_default = file == usual;
  /* The daemon leaves the directory in which it was started. */
  self->file = g_canonicalize_filename (file, NULL);
  return TRUE;
}

void
dfs_gcp_credentials_clear (DfsGcpCredentials *self)
{
  g_clear_pointer (&self->metadata_url, g_free);
  g_clear_pointer (&self->file, g_free);
  g_clear_pointer (&self->quota_project, g_free);
}

EVP_PKEY *
dfs_gcp_account_read_key (json_object *account)
{
  /* With no passphrase given, OpenSSL would ask the terminal for one. */
  static char passphrase[] = "";
  g_autoptr (BIO) pem = BIO_new_mem_buf (dfs_json_get_string (account, "private_key"), -1);
  g_autoptr (EVP_PKEY) key = PEM_read_bio_PrivateKey (pem, NULL, NULL, passphrase);
  ERR_clear_error ();
  return key != NULL && EVP_PKEY_is_a (key, "RSA") ? g_steal_pointer (&key) : NULL;
}

char *
dfs_gcp_account_read_subject (json_object *account, GError **error)
{
  json_object *source = dfs_json_get (account, "credential_source", json_type_object);
  json_object *format = dfs_json_get (source, "format", json_type_object);
  const char *file = dfs_json_get_string (source, "file");
  g_autofree char *text = dfs_credentials_read_file (file, RENEW_SUBJECT, error);
  if (text == NULL)
    return NULL;

  const char *token = text;
  g_autoptr (json_object) fields = NULL;
  if (g_strcmp0 (dfs_json_get_string (format, "type"), "json") == 0)
    {
      const char *field = dfs_json_get_string (format, "subject_token_field_name");
      fields = dfs_json_parse (text, strlen (text));
      token = field != NULL ? dfs_json_get_string (fields, field) : NULL;
    }
  if (token != NULL && *token != '\0')
    return g_strdup (token);
  dfs_fail (error, DFS_ERROR_CONFIG, RENEW_SUBJECT, "There is no subject token in %s", file);
  return NULL;
}

static gboolean
check_fields (json_object *account, GError **error)
{
  const char *type = dfs_json_get_string (account, "type");
  if (type == NULL)
    return dfs_fail (error, DFS_ERROR_CONFIG, GET_CREDENTIALS,
                     "they are not a JSON object with a type");
  for (gsize i = 0; i < G_N_ELEMENTS (types); i++)
    {
      if (!g_str_equal (types[i].type, type))
        continue;
      for (const char *const *field = types[i].fields; *field != NULL; field++)
        if (dfs_json_get_string (account, *field) == NULL)
          return dfs_fail (error, DFS_ERROR_CONFIG, RENEW_FILE, "%s is missing", *field);
      return TRUE;
    }
  g_autofree char *quoted = dfs_http_quote (type);
  return dfs_fail (error, DFS_ERROR_CONFIG,
                   "Use service_account, authorized_user, external_account or "
                   "impersonated_service_account credentials",
                   "the type %s is not supported", quoted);
}

static gboolean
check_urls (json_object *account, GError **error)
{
  const char *const fields[] = { "token_uri", "token_url", "service_account_impersonation_url" };
  for (gsize i = 0; i < G_N_ELEMENTS (fields); i++)
    {
      const char *url = dfs_json_get_string (account, fields[i]);
      g_autoptr (GError) failure = NULL;
      if (url != NULL && !dfs_url_check (url, &failure))
        return dfs_fail (error, DFS_ERROR_CONFIG, RENEW_FILE, "%s: %s", fields[i],
                         failure->message);
    }
  return TRUE;
}

static gboolean
check_source (json_object *account, GError **error)
{
  const char *remedy = "Use a credential_source with a file, and keep the token in that file";
  const char *const others[] = { "environment_id", "executable", "certificate", "url" };
  json_object *source = dfs_json_get (account, "credential_source", json_type_object);
  for (gsize i = 0; i < G_N_ELEMENTS (others); i++)
    if (json_object_object_get (source, others[i]) != NULL)
      return dfs_fail (error, DFS_ERROR_CONFIG, remedy,
                       "a credential_source with %s is not supported", others[i]);
  if (dfs_json_get_string (source, "file") == NULL)
    return dfs_fail (error, DFS_ERROR_CONFIG, remedy, "credential_source.file is missing");
  g_autofree char *subject = dfs_gcp_account_read_subject (account, error);
  return subject != NULL;
}

static gboolean
check_account (json_object *account, GError **error)
{
  while (check_fields (account, error) && check_urls (account, error))
    {
      const char *type = dfs_json_get_string (account, "type");
      if (g_str_equal (type, "authorized_user"))
        return TRUE;
      if (g_str_equal (type, "external_account"))
        return check_source (account, error);
      if (g_str_equal (type, "service_account"))
        {
          g_autoptr (EVP_PKEY) key = dfs_gcp_account_read_key (account);
          return key != NULL
                 || dfs_fail (error, DFS_ERROR_CONFIG, RENEW_FILE,
                              "private_key is not an unencrypted RSA key in PEM form");
        }
      account = dfs_json_get (account, "source_credentials", json_type_object);
      if (account == NULL)
        return dfs_fail (error, DFS_ERROR_CONFIG, RENEW_FILE, "source_credentials is missing");
    }
  return FALSE;
}

json_object *
dfs_gcp_credentials_load (const DfsGcpCredentials *self, GError **error)
{
  if (self->is_default && !g_file_test (self->file, G_FILE_TEST_EXISTS))
    {
      dfs_fail (error, DFS_ERROR_CONFIG, GET_CREDENTIALS,
                "No credentials are named, and there are none in %s", self->file);
      return NULL;
    }
  g_autofree char *text = dfs_credentials_read_file (self->file, GET_CREDENTIALS, error);
  if (text == NULL)
    return NULL;
  g_autoptr (json_object) account = dfs_json_parse (text, strlen (text));
  if (check_account (account, error))
    return g_steal_pointer (&account);
  g_prefix_error (error, "Cannot use the credentials in %s: ", self->file);
  return NULL;
}

void
dfs_gcp_credentials_check (const DfsGcpCredentials *self, GPtrArray *requirements)
{
  if (self->metadata_url != NULL)
    {
      dfs_requirements_add (requirements, "credentials", TRUE, "the metadata server", NULL);
      return;
    }
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) account = dfs_gcp_credentials_load (self, &failure);
  if (account == NULL)
    {
      dfs_requirements_add (requirements, "credentials", FALSE, failure->message,
                            dfs_error_remedy (failure));
      return;
    }
  g_autofree char *detail =
      g_strdup_printf ("%s in %s", dfs_json_get_string (account, "type"), self->file);
  dfs_requirements_add (requirements, "credentials", TRUE, detail, NULL);
}
