#include "provider/adapters/e2b/sandboxes.h"

#include "provider/adapters/e2b/lifetime.h"
#include "provider/adapters/e2b/start.h"
#include "provider/lib/hosted/snapshots.h"
#include "provider/lib/http/url.h"
#include "provider/lib/retry.h"

/* E2B's own startedAt moves with each resume. */
#define TAG_CREATED "dly.created"

static char *
dup_next_token (const DfsHttpReply *reply, json_object *page G_GNUC_UNUSED)
{
  return g_strdup (dfs_http_reply_get_header (reply, "X-Next-Token"));
}

const DfsPaging dfs_e2b_paging = { .parameter = "nextToken", .dup_next = dup_next_token };

/* A sandbox whose metadata has a name. E2B does not make those names unique. */
typedef struct
{
  DfsSandboxInfo *info;
  char *nonce;
  gint64 started; /* microseconds, by E2B's clock */
} Claim;

static void
claim_free (gpointer data)
{
  Claim *self = data;
  g_clear_pointer (&self->info, dfs_sandbox_info_free);
  g_free (self->nonce);
  g_free (self);
}

static json_object *
tags_of (json_object *sandbox)
{
  return dfs_json_get (sandbox, "metadata", json_type_object);
}

/* Only the answer about one sandbox has these members. E2B's own rules can say anything. */
static DfsNetwork
get_network (json_object *sandbox)
{
  json_object *rules = dfs_json_get (sandbox, "network", json_type_object);
  json_object *access;
  if (!json_object_object_get_ex (sandbox, "allowInternetAccess", &access)
      || dfs_json_length (dfs_json_get (rules, "allowOut", json_type_array)) > 0)
    return DFS_NETWORK_UNKNOWN;
  if (access != NULL && !json_object_get_boolean (access))
    return DFS_NETWORK_NONE;
  return dfs_json_length (dfs_json_get (rules, "denyOut", json_type_array)) > 0
             ? DFS_NETWORK_UNKNOWN
             : DFS_NETWORK_OPEN;
}

DfsSandboxInfo *
dfs_e2b_parse (DfsE2b *self, json_object *sandbox)
{
  json_object *tags = tags_of (sandbox);
  const char *id = dfs_json_get_string (sandbox, "sandboxID");
  const char *name = dfs_e2b_get_own_name (self, sandbox);
  if (!dfs_hosted_is_id (id))
    return NULL;

  const char *alias = dfs_json_get_string (sandbox, "alias");
  DfsSandboxInfo *info = g_new0 (DfsSandboxInfo, 1);
  info->name = g_strdup (name != NULL ? name : "");
  info->id = g_strdup (id);
  info->state = dfs_e2b_get_state (sandbox);
  info->template = g_strdup (alias != NULL ? alias : dfs_json_get_string (sandbox, "templateID"));
  info->created = dfs_json_get_int (tags, TAG_CREATED, dfs_json_get_time (sandbox, "startedAt"));
  info->expires = dfs_e2b_get_expiry (self, id, sandbox);
  info->network = get_network (sandbox);
  if (name != NULL)
    dfs_hosted_check_tags (tags, info);
  return info;
}

static gint64
get_start (json_object *sandbox)
{
  const char *text = dfs_json_get_string (sandbox, "startedAt");
  g_autoptr (GDateTime) time = text != NULL ? g_date_time_new_from_iso8601 (text, NULL) : NULL;
  if (time == NULL)
    return 0;
  return DFS_SECONDS (g_date_time_to_unix (time)) + g_date_time_get_microsecond (time);
}

static void
add_claim (DfsHosted *hosted, json_object *sandbox, GPtrArray *claims)
{
  DfsE2b *self = (DfsE2b *) hosted;
  DfsSandboxInfo *info =
      dfs_e2b_get_own_name (self, sandbox) != NULL ? dfs_e2b_parse (self, sandbox) : NULL;
  if (info == NULL)
    return;
  Claim *claim = g_new (Claim, 1);
  claim->info = info;
  claim->nonce = g_strdup (dfs_json_get_string (tags_of (sandbox), DFS_TAG_NONCE));
  claim->started = get_start (sandbox);
  g_ptr_array_add (claims, claim);
}

static int
compare_claims (gconstpointer first, gconstpointer second)
{
  const Claim *a = *(Claim *const *) first;
  const Claim *b = *(Claim *const *) second;
  if (a->started != b->started)
    return a->started < b->started ? -1 : 1;
  return strcmp (a->info->id, b->info->id);
}

/* Returns the claims to @name, or to any name if it is %NULL. The best comes first. */
static GPtrArray *
find_claims (DfsE2b *self, const char *name, GCancellable *cancellable, GError **error)
{
  /* E2B unescapes the filter more than once, but no name has a character that this would touch. */
  g_autoptr (GString) filter = g_string_new (NULL);
  dfs_url_add_field (filter, DFS_TAG_INSTALLATION, self->hosted.base.config->installation);
  dfs_url_add_field (filter, DFS_TAG_NAME, name);
  g_autoptr (GString) path = g_string_new (DFS_E2B_LIST);
  dfs_url_add_query (path, "metadata", filter->str);

  g_autoptr (GPtrArray) claims = g_ptr_array_new_with_free_func (claim_free);
  if (!dfs_hosted_list (&self->hosted, path->str, &dfs_e2b_paging, add_claim, claims, cancellable,
                        error))
    return NULL;
  for (guint i = claims->len; name != NULL && i-- > 0;)
    if (!g_str_equal (((Claim *) claims->pdata[i])->info->name, name))
      g_ptr_array_remove_index_fast (claims, i);
  g_ptr_array_sort (claims, compare_claims);
  return g_steal_pointer (&claims);
}

/* While a snapshot of a sandbox is being taken, E2B's list leaves it out or calls it paused. */
GPtrArray *
dfs_e2b_list (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) claims = find_claims ((DfsE2b *) provider, NULL, cancellable, error);
  if (claims == NULL)
    return NULL;
  g_autoptr (GPtrArray) infos =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  g_autoptr (GHashTable) names = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < claims->len; i++)
    {
      Claim *claim = claims->pdata[i];
      if (!g_hash_table_contains (names, claim->info->name))
        {
          g_hash_table_add (names, claim->info->name);
          g_ptr_array_add (infos, g_steal_pointer (&claim->info));
        }
    }
  return g_steal_pointer (&infos);
}

DfsSandboxInfo *
dfs_e2b_get (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  DfsE2b *self = (DfsE2b *) provider;
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (json_object) sandbox = dfs_hosted_get_sandbox (&self->hosted, id, cancellable, error);
  DfsSandboxInfo *info = dfs_e2b_parse (self, sandbox);
  if (sandbox != NULL && info == NULL)
    dfs_hosted_fail_malformed (&self->hosted, "sandbox", error);
  if (info != NULL && info->state == DFS_STATE_PAUSED
      && dfs_routes_was_restarting (self->hosted.routes, id, asked))
    info->state = DFS_STATE_RUNNING;
  return info;
}

gboolean
dfs_e2b_find_network (DfsProvider *provider, DfsSandboxInfo *info, GCancellable *cancellable,
                      GError **error)
{
  g_autoptr (json_object) sandbox =
      dfs_hosted_get_sandbox ((DfsHosted *) provider, info->id, cancellable, error);
  info->network = sandbox != NULL ? get_network (sandbox) : DFS_NETWORK_UNKNOWN;
  return sandbox != NULL;
}

static json_object *
describe (DfsE2b *self, const DfsCreateRequest *request)
{
  const char *template = request->template != NULL ? request->template : self->template;
  json_object *body = json_object_new_object ();
  dfs_json_set_string (body, "templateID", request->from != NULL ? request->from->id : template);
  dfs_json_set_bool (body, "autoPause", request->ttl == 0);
  dfs_json_set_bool (body, "allow_internet_access",
                     self->hosted.allow_egress && !request->no_network);
  /* Otherwise anyone who has the id reaches every server in it, even one on its localhost. */
  dfs_json_set_bool (dfs_json_add_object (body, "network"), "allowPublicTraffic",
                     self->public_ports);

  json_object *tags = dfs_hosted_describe (&self->hosted, request, body, "metadata", "envVars");
  dfs_hosted_tag_origin (request, tags);
  dfs_hosted_tag_number (tags, TAG_CREATED, dfs_real_time () / G_USEC_PER_SEC);
  if (request->ttl != 0)
    dfs_hosted_tag_number (tags, DFS_E2B_TAG_TTL, request->ttl);
  return body;
}

/* Deletes the duplicates that our create made, and returns the best of @claims if it is ours. */
static DfsSandboxInfo *
keep_best_claim (DfsE2b *self, GPtrArray *claims, const char *nonce, GCancellable *cancellable,
                 GError **error)
{
  for (guint i = 1; i < claims->len; i++)
    {
      const Claim *claim = claims->pdata[i];
      if (g_strcmp0 (claim->nonce, nonce) == 0
          && !dfs_hosted_delete (&self->hosted, DFS_E2B_SANDBOXES, claim->info->id, cancellable,
                                 error))
        return NULL;
    }

  Claim *best = claims->pdata[0];
  if (g_strcmp0 (best->nonce, nonce) == 0)
    return g_steal_pointer (&best->info);
  dfs_hosted_fail_taken ("sandbox", best->info->name, error);
  return NULL;
}

/* Returns the new sandbox's id; or "" if it is worth looking for the name and trying again. */
static char *
try_create (DfsE2b *self, json_object *body, guint ttl, DfsRetry *retry, GCancellable *cancellable,
            GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) handle = dfs_e2b_start_new (self, body, ttl, cancellable, &failure);
  const char *id = dfs_json_get_string (handle, "sandboxID");
  if (dfs_hosted_is_id (id))
    return g_strdup (id);

  g_autoptr (GError) last = NULL;
  if (handle != NULL)
    dfs_hosted_fail_malformed (&self->hosted, "sandbox", error);
  else if (dfs_retry_again (retry, failure, cancellable, &last))
    return g_strdup ("");
  else
    dfs_hosted_fail_create (&last, error);
  return NULL;
}

/* Looking for the name comes before each attempt and after the last. That finds another client's
 * sandbox of the name, and also what an attempt with no answer has made. */
static DfsSandboxInfo *
claim_name (DfsE2b *self, const DfsCreateRequest *request, GCancellable *cancellable,
            GError **error)
{
  g_autoptr (json_object) body = describe (self, request);
  const char *nonce = dfs_json_get_string (tags_of (body), DFS_TAG_NONCE);
  DfsRetry retry = dfs_retry_begin (&self->hosted.base, TRUE);
  g_autofree char *id = g_strdup ("");
  while (id != NULL)
    {
      g_autoptr (GPtrArray) claims = find_claims (self, request->name, cancellable, error);
      if (claims == NULL)
        return NULL;
      if (claims->len > 0)
        return keep_best_claim (self, claims, nonce, cancellable, error);
      if (*id != '\0')
        return dfs_e2b_get (&self->hosted.base, id, cancellable, error);
      g_free (id);
      id = try_create (self, body, request->ttl, &retry, cancellable, error);
    }
  return NULL;
}

DfsSandboxInfo *
dfs_e2b_create (DfsProvider *provider, const DfsCreateRequest *request, GCancellable *cancellable,
                GError **error)
{
  DfsSandboxInfo *info = claim_name ((DfsE2b *) provider, request, cancellable, error);
  if (info == NULL)
    return NULL;
  if (request->accepted != NULL)
    request->accepted (info->id, request->accepted_data);
  return info;
}

gboolean
dfs_e2b_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  DfsControlCall look = { .method = "GET", .path = DFS_E2B_SANDBOXES, .id = id, .once = TRUE };
  g_autoptr (json_object) sandbox = dfs_hosted_call (self, &look, cancellable, NULL);
  if (!dfs_hosted_delete (self, DFS_E2B_SANDBOXES, id, cancellable, error))
    return FALSE;
  dfs_routes_forget (self->routes, id);
  dfs_notes_remove (provider->notes, id);
  dfs_hosted_drop_origin (self, tags_of (sandbox), cancellable);
  return TRUE;
}
