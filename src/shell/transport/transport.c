#include "shell/transport/transport.h"

#include "base/wait.h"
#include "shell/codec.h"

enum
{
  GARBAGE_BYTES = 768,
  MAX_NAMES_BYTES = 200,
};

gpointer
dfs_transport_new (const DfsTransportKind *kind, gsize size, DfsGate *gate)
{
  DfsTransport *self = g_malloc0 (size);
  self->kind = kind;
  self->gate = dfs_gate_ref (gate);
  self->provider = dfs_gate_get_provider (gate);
  g_mutex_init (&self->lock);
  return self;
}

void
dfs_transport_free (DfsTransport *self)
{
  if (self->kind->finalize != NULL)
    self->kind->finalize (self);
  dfs_gate_unref (self->gate);
  g_queue_clear_full (&self->garbage, g_free);
  g_mutex_clear (&self->lock);
  g_free (self);
}

void
dfs_transport_remove_later (DfsTransport *self, const char *prefix)
{
  DFS_LOCK (&self->lock);
  g_queue_push_tail (&self->garbage, g_strdup (prefix));
}

gboolean
dfs_transport_has_garbage (DfsTransport *self)
{
  DFS_LOCK (&self->lock);
  return self->garbage.length > 0;
}

/* If the request is lost, a probe removes the files a day later. */
char *
dfs_transport_take_prelude (DfsTransport *self, DfsProbe *probe)
{
  g_autofree char *root = g_shell_quote (probe->root);
  g_autofree char *scratch = g_shell_quote (probe->scratch);
  g_autofree char *spools = g_shell_quote (probe->spools);
  g_autofree char *session = g_shell_quote (probe->session);
  GString *code = g_string_new (NULL);
  g_string_printf (code, "dfs_root=%s dfs_scratch=%s dfs_spools=%s dfs_session=%s", root, scratch,
                   spools, session);

  DFS_LOCK (&self->lock);
  if (self->garbage.length > 0)
    g_string_append (code, "\nrm -rf");
  for (gsize start = code->len; self->garbage.length > 0 && code->len < start + GARBAGE_BYTES;)
    {
      g_autofree char *prefix = g_queue_pop_head (&self->garbage);
      dfs_shell_append (code, prefix);
      g_string_append_c (code, '*');
    }
  return g_string_free (code, FALSE);
}

void
dfs_transport_fail_missing (const char *names, GError **error)
{
  g_autofree char *line = g_strndup (names, MAX_NAMES_BYTES);
  dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
            "Use a template with GNU coreutils and findutils, or with BusyBox",
            "The sandbox lacks these programs: %s", g_strchomp (g_strdelimit (line, "\n", '\0')));
}
