#include "provider/adapters/ssh/store.h"

#include "base/wait.h"
#include "provider/adapters/ssh/foreign.h"
#include "provider/adapters/ssh/host.h"
#include "provider/adapters/ssh/store.sh.h"

#define SNAPSHOTS "snapshots"
#define NO_SOURCE "-"
#define LATEST_TIME G_GINT64_CONSTANT (253402300799) /* the end of the year 9999 */

enum
{
  FIRST_VERSION = 1,
  RESTORED_VERSION = 2, /* the entry has a generation, which earlier releases would overlook */
};

/* The words of a line that store.sh prints. The record starts with its version. */
enum
{
  WORD_NAME,
  WORD_SERIAL,
  WORD_VERSION,
  WORD_CREATED,
  WORD_EXPIRES,
  WORD_SOURCE,
  WORD_COUNT,
};

typedef struct
{
  DfsSandboxInfo *info;
  char *source; /* nullable */
} Entry;

static void
entry_free (Entry *self)
{
  g_clear_pointer (&self->info, dfs_sandbox_info_free);
  g_free (self->source);
  g_free (self);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Entry, entry_free)

/* Times are by our clock, since it is the mount that enforces them. */
static gint64
unix_now (void)
{
  return dfs_real_time () / G_USEC_PER_SEC;
}

static gint64
expiry_after (guint ttl)
{
  return ttl != 0 ? unix_now () + ttl : 0;
}

static gboolean
parse_number (const char *word, gint64 *out_number)
{
  return g_ascii_string_to_signed (word, 10, 0, LATEST_TIME, out_number, NULL);
}

/* Returns %NULL for a folder that we would not have made. */
static Entry *
parse_entry (DfsSsh *ssh, const char *line)
{
  g_auto (GStrv) words = g_strsplit (line, " ", WORD_COUNT + 1);
  guint count = g_strv_length (words);
  if (count <= WORD_VERSION || strchr (words[WORD_SERIAL], '-') != NULL)
    return NULL;
  g_autofree char *id = g_strjoin ("-", words[WORD_NAME], words[WORD_SERIAL], NULL);
  g_autofree char *place = dfs_ssh_entry_of (ssh, DFS_SSH_SANDBOXES, id, NULL);
  if (place == NULL)
    return NULL;

  DfsSandboxInfo info = { .name = words[WORD_NAME], .id = id, .state = DFS_STATE_ERROR };
  Entry *self = g_new0 (Entry, 1);
  gint64 version = 0;
  if (parse_number (words[WORD_VERSION], &version) && version > RESTORED_VERSION)
    info.reason = (char *) "A later release of differentlyfs made it";
  else if (version < FIRST_VERSION || count < WORD_COUNT
           || !parse_number (words[WORD_CREATED], &info.created)
           || !parse_number (words[WORD_EXPIRES], &info.expires))
    info.reason = (char *) "Its record on the host is damaged";
  else
    {
      info.state = DFS_STATE_RUNNING;
      self->source = dfs_name_is_valid (words[WORD_SOURCE]) ? g_strdup (words[WORD_SOURCE]) : NULL;
    }
  self->info = dfs_sandbox_info_copy (&info);
  return self;
}

/* Returns: (transfer full) (element-type Entry): what the function prints, one for each name */
static GPtrArray *
fetch_entries (DfsSsh *self, const char *function, const char *argument, GCancellable *cancellable,
               GError **error)
{
  g_autoptr (GBytes) output = dfs_ssh_call (
      self, store_sh, (const char *[]){ function, argument, NULL }, FALSE, cancellable, error);
  if (output == NULL)
    return NULL;
  GPtrArray *entries = g_ptr_array_new_with_free_func ((GDestroyNotify) entry_free);
  g_autoptr (GHashTable) names = g_hash_table_new (g_str_hash, g_str_equal);
  g_auto (GStrv) lines = g_strsplit (g_bytes_get_data (output, NULL) ?: "", "\n", -1);
  for (char **line = lines; *line != NULL; line++)
    {
      g_autoptr (Entry) entry = parse_entry (self, *line);
      if (entry == NULL || g_hash_table_contains (names, entry->info->name))
        continue;
      g_hash_table_add (names, entry->info->name);
      g_ptr_array_add (entries, g_steal_pointer (&entry));
    }
  return entries;
}

static gboolean
change (DfsSsh *self, const char *const *words, GCancellable *cancellable, GError **error)
{
  g_autoptr (GBytes) output = dfs_ssh_call (self, store_sh, words, TRUE, cancellable, error);
  return output != NULL;
}

GPtrArray *
dfs_ssh_list (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) entries =
      fetch_entries ((DfsSsh *) provider, "dfs_list", DFS_SSH_SANDBOXES, cancellable, error);
  if (entries == NULL)
    return NULL;
  GPtrArray *list = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  for (guint i = 0; i < entries->len; i++)
    g_ptr_array_add (list, g_steal_pointer (&((Entry *) entries->pdata[i])->info));
  return list;
}

DfsSandboxInfo *
dfs_ssh_get (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  if (dfs_ssh_foreign_path (self, id) != NULL)
    {
      DfsSandboxInfo *info = dfs_ssh_find_foreign (provider, id, cancellable, error);
      /* The path may lead through a new symlink by now. */
      if (info != NULL)
        {
          g_free (info->id);
          info->id = g_strdup (id);
        }
      return info;
    }
  g_autofree char *place = dfs_ssh_entry_of (self, DFS_SSH_SANDBOXES, id, error);
  g_autoptr (GPtrArray) entries =
      place != NULL ? fetch_entries (self, "dfs_get", place, cancellable, error) : NULL;
  if (entries == NULL)
    return NULL;
  if (entries->len == 1)
    return g_steal_pointer (&((Entry *) entries->pdata[0])->info);
  dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "%s did not describe %s", self->host, id);
  return NULL;
}

typedef struct
{
  const char *kind;
  const char *name;
  guint ttl;
  const char *origin; /* as dfs_fill takes it */
  const char *source; /* for the record */
} EntryRequest;

static char *
format_record (int version, const DfsSandboxInfo *info, const char *source)
{
  return g_strdup_printf ("%d %" G_GINT64_FORMAT " %" G_GINT64_FORMAT " %s", version, info->created,
                          info->expires, source);
}

static DfsSandboxInfo *
make_entry (DfsSsh *self, const EntryRequest *wanted, GCancellable *cancellable, GError **error)
{
  g_autofree char *serial = dfs_random_id (DFS_SSH_SERIAL_DIGITS);
  g_autofree char *id = g_strjoin ("-", wanted->name, serial, NULL);
  DfsSandboxInfo info = { .name = (char *) wanted->name,
                          .id = id,
                          .state = DFS_STATE_RUNNING,
                          .created = unix_now (),
                          .expires = expiry_after (wanted->ttl) };
  g_autofree char *record = format_record (FIRST_VERSION, &info, wanted->source);
  const char *words[] = { "dfs_make", wanted->kind,   wanted->name, serial,
                          record,     wanted->origin, NULL };
  return change (self, words, cancellable, error) ? dfs_sandbox_info_copy (&info) : NULL;
}

static DfsSandboxInfo *
make_sandbox (DfsSsh *self, const char *origin, const DfsCreateRequest *request,
              GCancellable *cancellable, GError **error)
{
  EntryRequest wanted = { DFS_SSH_SANDBOXES, request->name, request->ttl, origin, NO_SOURCE };
  DfsSandboxInfo *info = make_entry (self, &wanted, cancellable, error);
  if (info != NULL && request->accepted != NULL)
    request->accepted (info->id, request->accepted_data);
  return info;
}

DfsSandboxInfo *
dfs_ssh_create (DfsProvider *provider, const DfsCreateRequest *request, GCancellable *cancellable,
                GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  g_autofree char *origin = request->from != NULL
                                ? dfs_ssh_entry_of (self, SNAPSHOTS, request->from->id, error)
                                : g_strdup ("");
  return origin != NULL ? make_sandbox (self, origin, request, cancellable, error) : NULL;
}

/* @id: one of the pool's own */
static char *
name_of (const char *id)
{
  return g_strndup (id, strrchr (id, '-') - id);
}

static char *
origin_of (DfsSsh *self, const char *id, GError **error)
{
  return g_strdup (dfs_ssh_foreign_path (self, id))
             ?: dfs_ssh_entry_of (self, DFS_SSH_SANDBOXES, id, error);
}

DfsSandboxInfo *
dfs_ssh_fork (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
              GCancellable *cancellable, GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  g_autofree char *origin = origin_of (self, id, error);
  return origin != NULL ? make_sandbox (self, origin, request, cancellable, error) : NULL;
}

DfsSandboxInfo *
dfs_ssh_restore (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
                 GCancellable *cancellable, GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  g_autofree char *place = dfs_ssh_entry_of (self, DFS_SSH_SANDBOXES, id, error);
  g_autofree char *origin =
      place != NULL ? dfs_ssh_entry_of (self, SNAPSHOTS, request->from->id, error) : NULL;
  if (origin == NULL)
    return NULL;
  g_autofree char *name = name_of (id);
  g_autofree char *first_id = g_strndup (id, strlen (name) + 1 + DFS_SSH_SERIAL_DIGITS);
  g_autofree char *generation = dfs_random_id (DFS_SSH_SERIAL_DIGITS);
  g_autofree char *new_id = g_strjoin (".", first_id, generation, NULL);
  DfsSandboxInfo info = { .name = name,
                          .id = new_id,
                          .state = DFS_STATE_RUNNING,
                          .created = unix_now (),
                          .expires = expiry_after (request->ttl) };
  g_autofree char *record = format_record (RESTORED_VERSION, &info, NO_SOURCE);
  const char *words[] = { "dfs_restore", place, generation, record, origin, NULL };
  if (!change (self, words, cancellable, error))
    return NULL;
  if (request->accepted != NULL)
    request->accepted (new_id, request->accepted_data);
  return dfs_sandbox_info_copy (&info);
}

static gboolean
remove_entry (DfsSsh *self, const char *kind, const char *id, GCancellable *cancellable,
              GError **error)
{
  g_autofree char *place = dfs_ssh_entry_of (self, kind, id, NULL);
  return place == NULL
         || change (self, (const char *[]){ "dfs_remove", place, NULL }, cancellable, error);
}

gboolean
dfs_ssh_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return remove_entry ((DfsSsh *) provider, DFS_SSH_SANDBOXES, id, cancellable, error);
}

gboolean
dfs_ssh_set_ttl (DfsProvider *provider, const char *id, guint ttl, GCancellable *cancellable,
                 GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  g_autofree char *place = dfs_ssh_entry_of (self, DFS_SSH_SANDBOXES, id, error);
  g_autofree char *end = g_strdup_printf ("%" G_GINT64_FORMAT, expiry_after (ttl));
  return place != NULL
         && change (self, (const char *[]){ "dfs_set_expiry", place, end, NULL }, cancellable,
                    error);
}

static DfsSnapshotInfo *
describe_snapshot (const DfsSandboxInfo *info, const char *source)
{
  return dfs_snapshot_info_copy (&(DfsSnapshotInfo){ .name = info->name,
                                                     .id = info->id,
                                                     .source = (char *) source,
                                                     .kind = "disk",
                                                     .created = info->created,
                                                     .expires = info->expires });
}

gboolean
dfs_ssh_delete_snapshot (DfsProvider *provider, const char *id, GCancellable *cancellable,
                         GError **error)
{
  return remove_entry ((DfsSsh *) provider, SNAPSHOTS, id, cancellable, error);
}

GPtrArray *
dfs_ssh_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) entries =
      fetch_entries ((DfsSsh *) provider, "dfs_list", SNAPSHOTS, cancellable, error);
  if (entries == NULL)
    return NULL;
  GPtrArray *list = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  for (guint i = 0; i < entries->len; i++)
    {
      const Entry *entry = entries->pdata[i];
      if (entry->info->expires != 0 && entry->info->expires <= unix_now ())
        dfs_ssh_delete_snapshot (provider, entry->info->id, cancellable, NULL);
      else
        g_ptr_array_add (list, describe_snapshot (entry->info, entry->source));
    }
  return list;
}

DfsSnapshotInfo *
dfs_ssh_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                  GCancellable *cancellable, GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  g_autofree char *origin = origin_of (self, id, error);
  /* Listing frees the names of expired snapshots. */
  g_autoptr (GPtrArray) others =
      origin != NULL ? dfs_ssh_list_snapshots (provider, cancellable, error) : NULL;
  if (others == NULL)
    return NULL;
  g_autofree char *source = origin[0] != '/' ? name_of (id) : NULL;
  EntryRequest wanted = { SNAPSHOTS, name, ttl, origin, source ?: NO_SOURCE };
  g_autoptr (DfsSandboxInfo) info = make_entry (self, &wanted, cancellable, error);
  return info != NULL ? describe_snapshot (info, source) : NULL;
}
