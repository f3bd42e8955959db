#include "shell/write/staging.h"

#include <errno.h>

#include "shell/codec.h"
#include "shell/probe.h"

#include "shell/write/staging.sh.h"

enum
{
  ID_DIGITS = 16,
  MAX_REPLY_BYTES = 64,
};

DfsStaging *
dfs_staging_new (DfsRemote *remote, DfsProbe *probe, const char *target, GCancellable *cancellable,
                 GError **error)
{
  g_autofree char *id = dfs_random_id (ID_DIGITS);
  g_autofree char *relative = g_path_get_dirname (target);
  g_autofree char *folder = g_build_filename (probe->root, relative, NULL);
  g_autoptr (DfsStaging) self = g_new0 (DfsStaging, 1);
  self->remote = dfs_remote_ref (remote);
  self->link = g_strdup_printf ("%s/v.%s", probe->scratch, id);
  self->prefix = g_strdup_printf ("%s/" DFS_RESERVED_PREFIX "v.%s", folder, id);
  self->upload_name = g_strdup_printf ("v.%s/" DFS_RESERVED_PREFIX "v.%s", id, id);
  self->blob = g_strconcat (self->prefix, "-blob", NULL);

  g_autoptr (GString) body = g_string_new ("dfs_link_folder");
  dfs_shell_append (body, folder);
  dfs_shell_append (body, self->link);
  DfsCall call = { .script = staging_sh, .body = body->str, .max_size = MAX_REPLY_BYTES };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, cancellable, error);
  if (reply == NULL)
    return NULL;
  if (g_bytes_get_size (reply) > 0)
    return g_steal_pointer (&self);
  dfs_fail_errno (error, EACCES, "Staging an upload in %s", relative);
  return NULL;
}

void
dfs_staging_free (DfsStaging *self)
{
  dfs_remote_remove_later (self->remote, self->prefix);
  dfs_remote_remove_later (self->remote, self->link);
  dfs_remote_unref (self->remote);
  g_free (self->upload_name);
  g_free (self->blob);
  g_free (self->link);
  g_free (self->prefix);
  g_free (self);
}
