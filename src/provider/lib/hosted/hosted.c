#include "provider/lib/hosted/hosted.h"

#include "base/config/variables.h"
#include "provider/lib/http/url.h"
#include "provider/lib/retry.h"

enum
{
  /* A script is one argument or one variable, and Linux allows either 128 KiB. */
  COMMAND_BYTES = 127 * 1024,
  REPLY_BYTES = 4 * 1024 * 1024,
  COMMAND_SECONDS = 600,
  MAX_PAGES = 500,
  MAX_RESULTS = 100000,
  MAX_ID_LENGTH = 64,
  NONCE_LENGTH = 24,
};

gboolean
dfs_hosted_init (DfsHosted *self, const DfsService *service, GError **error)
{
  DfsProvider *base = &self->base;
  base->capabilities = DFS_CAN_PAUSE | DFS_CAN_SNAPSHOT | DFS_CAN_FORK | DFS_CAN_MOVE_TTL
                       | DFS_CAN_TEMPLATE | DFS_CAN_LIMIT_EGRESS | DFS_CAN_ISOLATE | DFS_CAN_EXPIRE
                       | DFS_CAN_TRANSFER | DFS_CAN_ATTACH;
  base->distant = TRUE;
  base->command_bytes = COMMAND_BYTES;
  base->reply_bytes = REPLY_BYTES;
  base->command_seconds = COMMAND_SECONDS;

  self->service = service;
  self->http = dfs_http_new (base);
  self->routes = dfs_routes_new ();
  base->list_is_unsure = TRUE;
  g_mutex_init (&self->lock);
  self->used_origins = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  dfs_api_key_load (&self->key, base->config, service->key_variable, service->key_issuer);
  self->allow_egress = dfs_pool_config_get (base->config, "allowHosts") == NULL;
  if (!dfs_pool_config_get_bool (base->config, "allowEgress", &self->allow_egress, error))
    return FALSE;
  base->network = self->allow_egress ? DFS_NETWORK_OPEN : DFS_NETWORK_NONE;
  return TRUE;
}

void
dfs_hosted_finalize (DfsHosted *self)
{
  dfs_http_free (self->http);
  dfs_api_key_clear (&self->key);
  g_free (self->api_url);
  dfs_routes_free (self->routes);
  g_ptr_array_unref (self->used_origins);
  g_mutex_clear (&self->lock);
}

void
dfs_hosted_check (DfsProvider *provider, GPtrArray *requirements)
{
  dfs_api_key_check (&((DfsHosted *) provider)->key, requirements);
}

const char *
dfs_hosted_get_setting (DfsHosted *self, const char *key, const char *variable,
                        const char *fallback)
{
  const char *value = dfs_pool_config_get (self->base.config, key);
  if (value == NULL)
    value = g_getenv (variable);
  return value != NULL && *value != '\0' ? value : fallback;
}

char *
dfs_hosted_dup_message (const DfsHttpReply *reply)
{
  g_autoptr (json_object) json = dfs_json_parse_bytes (reply->body);
  const char *message = dfs_json_get_string (json, "message");
  json_object *several = dfs_json_get (json, "errors", json_type_array);
  if (several == NULL)
    several = dfs_json_get (json, "message", json_type_array);
  if (message == NULL && several != NULL)
    message = dfs_json_text (several);
  return g_strdup (message != NULL ? message : "");
}

/* Daytona adds the limiter's name to the header's, as in Retry-After-sandbox-create. */
static gint64
find_named_retry_after (const DfsHttpReply *reply)
{
  static const char prefix[] = "retry-after-";
  GHashTableIter iter;
  gpointer name;
  gpointer value;
  guint64 seconds = 0;
  g_hash_table_iter_init (&iter, reply->headers);
  while (g_hash_table_iter_next (&iter, &name, &value))
    if (g_ascii_strncasecmp (name, prefix, strlen (prefix)) == 0
        && g_ascii_string_to_unsigned (value, 10, 0, G_MAXUINT16, &seconds, NULL))
      return DFS_SECONDS (seconds);
  return 0;
}

gboolean
dfs_hosted_fail (DfsHosted *self, const DfsHttpReply *reply, GError **error)
{
  g_autofree char *message = dfs_hosted_dup_message (reply);
  DfsError code = self->service->classify (reply, message);
  g_autofree char *remedy = NULL;
  if (code == DFS_ERROR_DENIED)
    remedy = g_strdup_printf ("Check the key in %s, or get a new one from %s", self->key.source,
                              self->service->key_issuer);

  g_autoptr (GError) failure = NULL;
  dfs_http_reply_fail (reply, code, remedy, self->service->title, *message != '\0' ? message : NULL,
                       &failure);
  if (dfs_error_get_retry_after (failure) == 0)
    dfs_error_set_retry_after (failure, find_named_retry_after (reply));
  return dfs_propagate (error, &failure);
}

static DfsHttpReply *
attempt (DfsHosted *self, DfsControlCall *call, json_object **out_json, GCancellable *cancellable,
         GError **error)
{
  call->status = 0;
  const char *key = dfs_api_key_get (&self->key, error);
  if (key == NULL)
    return NULL;

  g_autofree char *id = dfs_url_escape (call->id != NULL ? call->id : "");
  g_autofree char *url = g_strconcat (self->api_url, call->path, id, call->tail, NULL);
  const char *headers[] = { self->service->key_header, key, NULL };
  DfsHttpRequest request = {
    .method = call->method,
    .url = url,
    .bearer = self->service->key_header == NULL ? key : NULL,
    .headers = headers,
    .json = call->body,
    .silence = call->silence,
  };
  g_autoptr (DfsHttpReply) reply = dfs_http_send (self->http, &request, cancellable, error);
  if (reply == NULL)
    return NULL;

  call->status = reply->status;
  call->date = dfs_http_reply_get_date (reply);
  if (!dfs_http_reply_is_ok (reply))
    {
      dfs_hosted_fail (self, reply, error);
      return NULL;
    }
  if (out_json != NULL && (*out_json = dfs_http_reply_get_json (reply, error)) == NULL)
    return NULL;
  return g_steal_pointer (&reply);
}

static DfsHttpReply *
exchange (DfsHosted *self, DfsControlCall *call, json_object **out_json, GCancellable *cancellable,
          GError **error)
{
  if (call->once)
    return attempt (self, call, out_json, cancellable, error);

  DfsRetry retry = dfs_retry_begin (&self->base, TRUE);
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      DfsHttpReply *reply = attempt (self, call, out_json, cancellable, &failure);
      if (reply != NULL || !dfs_retry_again (&retry, failure, cancellable, error))
        return reply;
    }
}

json_object *
dfs_hosted_call (DfsHosted *self, DfsControlCall *call, GCancellable *cancellable, GError **error)
{
  json_object *json = NULL;
  g_autoptr (DfsHttpReply) reply = exchange (self, call, &json, cancellable, error);
  return reply != NULL ? json : NULL;
}

gboolean
dfs_hosted_do (DfsHosted *self, DfsControlCall *call, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsHttpReply) reply = exchange (self, call, NULL, cancellable, error);
  return reply != NULL;
}

gboolean
dfs_hosted_delete (DfsHosted *self, const char *path, const char *id, GCancellable *cancellable,
                   GError **error)
{
  DfsControlCall call = { .method = "DELETE", .path = path, .id = id };
  g_autoptr (GError) failure = NULL;
  if (dfs_hosted_do (self, &call, cancellable, &failure)
      || dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return TRUE;
  return dfs_propagate (error, &failure);
}

json_object *
dfs_hosted_get_sandbox (DfsHosted *self, const char *id, GCancellable *cancellable, GError **error)
{
  DfsControlCall call = { .method = "GET", .path = self->service->sandbox_path, .id = id };
  return dfs_hosted_call (self, &call, cancellable, error);
}

gboolean
dfs_hosted_list (DfsHosted *self, const char *path, const DfsPaging *paging, DfsItemFunc func,
                 GPtrArray *results, GCancellable *cancellable, GError **error)
{
  g_autofree char *cursor = NULL;
  for (guint n = 0; n < MAX_PAGES && results->len < MAX_RESULTS; n++)
    {
      g_autoptr (GString) query = g_string_new (path);
      dfs_url_add_query (query, paging->parameter, cursor);
      DfsControlCall call = { .method = "GET", .path = query->str };
      g_autoptr (json_object) page = NULL;
      g_autoptr (DfsHttpReply) reply = exchange (self, &call, &page, cancellable, error);
      if (reply == NULL)
        return FALSE;

      json_object *items =
          paging->items != NULL ? json_object_object_get (page, paging->items) : page;
      if (!json_object_is_type (items, json_type_array))
        return dfs_hosted_fail_malformed (self, "list", error);
      for (gsize i = 0; i < dfs_json_length (items); i++)
        func (self, json_object_array_get_idx (items, i), results);

      g_autofree char *previous = g_steal_pointer (&cursor);
      cursor = paging->dup_next (reply, page);
      if (cursor == NULL || *cursor == '\0')
        return TRUE;
      if (g_strcmp0 (cursor, previous) == 0)
        break;
    }
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check the pool's apiURL",
                   "%s sends a list that does not end", self->service->title);
}

gboolean
dfs_hosted_is_id (const char *text)
{
  if (text == NULL || *text == '\0' || strlen (text) > MAX_ID_LENGTH)
    return FALSE;
  return text[strspn (text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_")] == '\0';
}

static void
add_variables (json_object *object, GHashTable *variables)
{
  if (variables == NULL)
    return;
  GHashTableIter iter;
  gpointer name;
  gpointer value;
  g_hash_table_iter_init (&iter, variables);
  while (g_hash_table_iter_next (&iter, &name, &value))
    if (!dfs_variable_is_expanded (name, value))
      dfs_json_set_string (object, name, value);
}

json_object *
dfs_hosted_describe (DfsHosted *self, const DfsCreateRequest *request, json_object *body,
                     const char *tags_key, const char *env_key)
{
  json_object *env = dfs_json_add_object (body, env_key);
  add_variables (env, self->base.config->env);
  add_variables (env, request->env);

  g_autofree char *nonce = dfs_random_id (NONCE_LENGTH);
  json_object *tags = dfs_json_add_object (body, tags_key);
  dfs_json_set_string (tags, DFS_TAG_VERSION, DFS_TAGS_VERSION);
  dfs_json_set_string (tags, DFS_TAG_INSTALLATION, self->base.config->installation);
  dfs_json_set_string (tags, DFS_TAG_NAME, request->name);
  dfs_json_set_string (tags, DFS_TAG_NONCE, nonce);
  return tags;
}

void
dfs_hosted_tag_number (json_object *tags, const char *key, gint64 value)
{
  g_autofree char *text = g_strdup_printf ("%" G_GINT64_FORMAT, value);
  dfs_json_set_string (tags, key, text);
}

void
dfs_hosted_check_tags (json_object *tags, DfsSandboxInfo *info)
{
  const char *version = dfs_json_get_string (tags, DFS_TAG_VERSION);
  if (version == NULL || g_str_equal (version, DFS_TAGS_VERSION) || info->state == DFS_STATE_GONE)
    return;
  info->state = DFS_STATE_ERROR;
  info->expires = 0;
  g_free (info->reason);
  info->reason = g_strdup ("a newer differentlyfs made it; upgrade this one to use it");
}

gboolean
dfs_hosted_fail_create (GError **failure, GError **error)
{
  if (!dfs_error_is (*failure, DFS_ERROR_NOT_FOUND)
      && !dfs_error_is (*failure, DFS_ERROR_INVALID_REQUEST))
    return dfs_propagate (error, failure);
  return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                   "Check the template and the ttl, in the request and in the pool", "%s",
                   (*failure)->message);
}

gboolean
dfs_hosted_fail_taken (const char *kind, const char *name, GError **error)
{
  return dfs_fail (error, DFS_ERROR_EXISTS, NULL, "There is already a %s named %s", kind, name);
}

gboolean
dfs_hosted_fail_malformed (DfsHosted *self, const char *what, GError **error)
{
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check the pool's apiURL", "%s sent a malformed %s",
                   self->service->title, what);
}
