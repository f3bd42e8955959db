#include "provider/adapters/gcp/token.h"

#include "base/wait.h"

#define RENEW_EARLY DFS_SECONDS (225)
#define RENEW_AGAIN_AFTER DFS_SECONDS (10)

struct DfsGcpTokens
{
  const DfsGcpCredentials *credentials;
  DfsHttp *http;

  GMutex mutex; /* guards the rest */
  GCond changed;
  DfsGcpToken *token; /* nullable */
  gint64 renew_at;    /* in real time, which goes on while a laptop sleeps */
  gint64 expires_at;
  gboolean renewing;
  guint attempts;  /* that have ended, other than by cancellation */
  GError *failure; /* nullable: of the last of them */
};

DfsGcpTokens *
dfs_gcp_tokens_new (const DfsGcpCredentials *credentials, DfsHttp *http)
{
  DfsGcpTokens *self = g_new0 (DfsGcpTokens, 1);
  self->credentials = credentials;
  self->http = http;
  g_mutex_init (&self->mutex);
  g_cond_init (&self->changed);
  return self;
}

void
dfs_gcp_tokens_free (DfsGcpTokens *self)
{
  g_clear_pointer (&self->token, dfs_gcp_token_unref);
  g_clear_error (&self->failure);
  g_mutex_clear (&self->mutex);
  g_cond_clear (&self->changed);
  g_free (self);
}

/* Releases the mutex during the request. */
static void
renew (DfsGcpTokens *self, GCancellable *cancellable)
{
  g_autoptr (GError) failure = NULL;
  self->renewing = TRUE;
  g_mutex_unlock (&self->mutex);
  DfsGcpToken *token = dfs_gcp_grant (self->credentials, self->http, cancellable, &failure);
  g_mutex_lock (&self->mutex);
  self->renewing = FALSE;
  g_cond_broadcast (&self->changed);
  if (dfs_error_is_cancelled (failure))
    return;

  gint64 now = dfs_real_time ();
  self->attempts++;
  g_clear_error (&self->failure);
  self->failure = g_steal_pointer (&failure);
  self->renew_at = now + RENEW_AGAIN_AFTER;
  if (token == NULL)
    return;
  g_clear_pointer (&self->token, dfs_gcp_token_unref);
  self->token = token;
  self->expires_at = now + DFS_SECONDS (token->lifetime);
  self->renew_at = self->expires_at - MIN (RENEW_EARLY, DFS_SECONDS (token->lifetime) / 2);
}

DfsGcpToken *
dfs_gcp_tokens_get (DfsGcpTokens *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->mutex);
  guint attempts = self->attempts;
  while (!g_cancellable_set_error_if_cancelled (cancellable, error))
    {
      gint64 now = dfs_real_time ();
      gboolean tried = self->attempts != attempts;
      gboolean valid = now < self->expires_at || (tried && self->failure == NULL);
      /* A renewal that is under way, or that failed, blocks no caller while the old token is valid.
       */
      if (self->token != NULL && valid && (now < self->renew_at || self->renewing || tried))
        return dfs_gcp_token_ref (self->token);
      if (tried && self->failure != NULL)
        {
          g_propagate_error (error, g_error_copy (self->failure));
          return NULL;
        }
      if (self->renewing)
        dfs_cond_wait (&self->changed, &self->mutex, DFS_FOREVER, cancellable, NULL);
      else
        renew (self, cancellable);
    }
  return NULL;
}

void
dfs_gcp_tokens_reject (DfsGcpTokens *self, const DfsGcpToken *token)
{
  DFS_LOCK (&self->mutex);
  if (self->token == token)
    g_clear_pointer (&self->token, dfs_gcp_token_unref);
}
