#include "shell/probe.h"

#include <limits.h>

#include "gate/record.h"

enum
{
  FIELD_ROOT,
  FIELD_SCRATCH,
  FIELD_UID,
  FIELD_GID,
  FIELD_TOOLS,
  FIELD_SPOOLS,
  FIELD_COUNT,
};

enum
{
  MAX_STORED_BYTES = 2048,
};

DfsProbe *
dfs_probe_ref (DfsProbe *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
probe_clear (gpointer data)
{
  DfsProbe *self = data;
  g_free (self->root);
  g_free (self->scratch);
  g_free (self->spools);
  g_free (self->session);
  g_free (self->reply);
}

void
dfs_probe_unref (DfsProbe *self)
{
  g_atomic_rc_box_release_full (self, probe_clear);
}

static gboolean
is_absolute_path (const char *path)
{
  return path[0] == '/' && strlen (path) < PATH_MAX;
}

DfsProbe *
dfs_probe_parse (GBytes *reply, const char *session, GError **error)
{
  gsize size;
  const char *data = g_bytes_get_data (reply, &size);
  const char *fields[FIELD_COUNT];
  gsize count = 0;
  for (gsize at = 0; count < FIELD_COUNT && at < size && memchr (data + at, 0, size - at) != NULL;
       at += strlen (data + at) + 1)
    fields[count++] = data + at;

  if (count == 1)
    {
      dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                "Give a root that it can use, in the pool's keys or to attach",
                "The sandbox cannot enter the root directory: %.200s", fields[0]);
      return NULL;
    }
  if (count == FIELD_SCRATCH + 1)
    {
      dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                "Remove it, or make the sandbox's $TMPDIR writable",
                "The sandbox has no place for scratch files: %.200s is a link or another user's",
                fields[FIELD_SCRATCH]);
      return NULL;
    }
  guint64 uid;
  guint64 gid;
  if (count != FIELD_COUNT || !is_absolute_path (fields[FIELD_ROOT])
      || !is_absolute_path (fields[FIELD_SCRATCH]) || !is_absolute_path (fields[FIELD_SPOOLS])
      || !g_ascii_string_to_unsigned (fields[FIELD_UID], 10, 0, G_MAXUINT32, &uid, NULL)
      || !g_ascii_string_to_unsigned (fields[FIELD_GID], 10, 0, G_MAXUINT32, &gid, NULL))
    {
      dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "The sandbox's account of itself is malformed");
      return NULL;
    }

  DfsProbe *self = g_atomic_rc_box_new0 (DfsProbe);
  self->root = g_strdup (fields[FIELD_ROOT]);
  self->scratch = g_strdup (fields[FIELD_SCRATCH]);
  self->spools = g_strdup (fields[FIELD_SPOOLS]);
  self->session = g_strconcat (self->scratch, "/", session, NULL);
  self->reply = g_base64_encode ((const guchar *) data, size);
  self->uid = uid;
  self->gid = gid;
  /* In the order of DfsTool's bits. */
  static const char letters[] = "gtfdnshz8";
  for (guint bit = 0; letters[bit] != '\0'; bit++)
    if (strchr (fields[FIELD_TOOLS], letters[bit]) != NULL)
      self->tools |= 1U << bit;
  return self;
}

DfsProbe *
dfs_probe_load (DfsGate *gate)
{
  g_autofree char *id = dfs_gate_dup_id (gate);
  g_autoptr (json_object) member = dfs_member_load (dfs_gate_get_provider (gate),
                                                    dfs_gate_get_name (gate), id, DFS_MEMBER_PROBE);
  const char *text = dfs_json_get_string (member, "reply");
  const char *session = dfs_json_get_string (member, "session");
  if (text == NULL || strlen (text) > MAX_STORED_BYTES || session == NULL
      || !g_regex_match_simple ("^s\\.[0-9a-z]{1,64}$", session, G_REGEX_DOLLAR_ENDONLY, 0))
    return NULL;
  gsize size;
  guchar *data = g_base64_decode (text, &size);
  g_autoptr (GBytes) reply = g_bytes_new_take (data, size);
  return dfs_probe_parse (reply, session, NULL);
}

void
dfs_probe_store (DfsProbe *self, DfsGate *gate)
{
  g_autofree char *id = dfs_gate_dup_id (gate);
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_edit (dfs_gate_get_provider (gate), dfs_gate_get_name (gate));
  if (strlen (self->reply) > MAX_STORED_BYTES || !dfs_sandbox_record_is_about (record, id))
    return;
  json_object *member = json_object_new_object ();
  dfs_json_set_string (member, "reply", self->reply);
  dfs_json_set_string (member, "session", strrchr (self->session, '/') + 1);
  dfs_sandbox_record_set (record, DFS_MEMBER_PROBE, member);
  dfs_sandbox_record_save (record, NULL);
}
