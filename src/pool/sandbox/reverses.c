#include "pool/sandbox/reverses.h"

#include "pool/sandbox/sandbox-private.h"

enum
{
  MAX_REVERSES = 64,
};

static guint
get_port (json_object *reverse, const char *key)
{
  gint64 port = dfs_json_get_int (reverse, key, 0);
  return port > 0 && port <= G_MAXUINT16 ? (guint) port : 0;
}

/* Returns: (transfer full): the sound entries of @stored, less that of the port @omitted */
static json_object *
filter (json_object *stored, guint omitted)
{
  json_object *kept = json_object_new_array ();
  for (gsize i = 0; i < dfs_json_length (stored); i++)
    {
      json_object *reverse = json_object_array_get_idx (stored, i);
      guint port = get_port (reverse, "port");
      if (port != 0 && port != omitted && get_port (reverse, "local") != 0)
        json_object_array_add (kept, json_object_get (reverse));
    }
  return kept;
}

static guint
find (json_object *stored, guint port)
{
  for (gsize i = 0; i < dfs_json_length (stored); i++)
    if (get_port (json_object_array_get_idx (stored, i), "port") == port)
      return get_port (json_object_array_get_idx (stored, i), "local");
  return 0;
}

json_object *
dfs_reverses_load (DfsSandbox *sandbox)
{
  g_autoptr (json_object) stored = dfs_sandbox_load (sandbox, DFS_MEMBER_REVERSES);
  return filter (stored, 0);
}

guint
dfs_reverses_find (DfsSandbox *sandbox, guint port)
{
  g_autoptr (json_object) reverses = dfs_reverses_load (sandbox);
  return find (reverses, port);
}

static gboolean
add (json_object *reverses, guint port, guint local, GError **error)
{
  if (dfs_json_length (reverses) >= MAX_REVERSES)
    return dfs_fail (error, DFS_ERROR_CAPACITY, "To remove one, {ctl unreverse PORT}",
                     "A sandbox can have at most %d reverses", MAX_REVERSES);
  json_object *reverse = json_object_new_object ();
  dfs_json_set_int (reverse, "port", port);
  dfs_json_set_int (reverse, "local", local);
  json_object_array_add (reverses, reverse);
  return TRUE;
}

gboolean
dfs_reverses_store (DfsSandbox *sandbox, guint port, guint local, GError **error)
{
  dfs_sandbox_ensure_record (sandbox, TRUE);
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_edit (dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox));
  if (!dfs_sandbox_record_is_about (record, id))
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Check the state directory, and try again",
                     "Sandbox %s has no record to keep a reverse in",
                     dfs_sandbox_get_name (sandbox));
  json_object *stored = dfs_sandbox_record_get (record, DFS_MEMBER_REVERSES);
  guint before = find (stored, port);
  if (local != 0 && before != 0 && before != local)
    return dfs_fail (error, DFS_ERROR_EXISTS, "First {ctl unreverse PORT}",
                     "The sandbox's port %u leads to port %u already", port, before);
  g_autoptr (json_object) reverses = filter (stored, port);
  if (local != 0 && !add (reverses, port, local, error))
    return FALSE;
  dfs_sandbox_record_set (record, DFS_MEMBER_REVERSES,
                          dfs_json_length (reverses) > 0 ? g_steal_pointer (&reverses) : NULL);
  return dfs_sandbox_record_save (record, error);
}

static gboolean
parse_one (const char *text, GArray *reverses, GError **error)
{
  g_auto (GStrv) parts = g_strsplit (text, ":", 2);
  guint64 port = 0;
  guint64 local = 0;
  if (parts[0] == NULL || !g_ascii_string_to_unsigned (parts[0], 10, 1, G_MAXUINT16, &port, NULL)
      || !g_ascii_string_to_unsigned (parts[1] ?: parts[0], 10, 1, G_MAXUINT16, &local, NULL))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                     "Give PORT or PORT:LOCAL, each a number from 1 to 65535",
                     "'%.100s' is not a port to reverse", text);
  DfsReverse reverse = { port, local };
  g_array_append_val (reverses, reverse);
  return TRUE;
}

GArray *
dfs_reverses_parse (char *const *list, GError **error)
{
  g_autoptr (GArray) reverses = g_array_new (FALSE, FALSE, sizeof (DfsReverse));
  for (; list != NULL && *list != NULL; list++)
    {
      g_auto (GStrv) items = g_strsplit (*list, ",", -1);
      for (guint i = 0; i < MAX (g_strv_length (items), 1); i++)
        if (!parse_one (items[i] ?: "", reverses, error))
          return NULL;
    }
  return g_steal_pointer (&reverses);
}
