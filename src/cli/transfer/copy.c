#include "cli/transfer/copy.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/report.h"
#include "cli/transfer/git-check.h"
#include "cli/transfer/transfer.h"
#include "cli/transfer/unpacker.h"

#include "cli/transfer/cp.sh.h"

/* Of our own files in a sandbox, which a mount does not show either. */
#define PRIVATE_PREFIX ".differently~"

enum
{
  MAX_REPLY_BYTES = 64,
};

typedef struct
{
  DfsCopy *copy;
  GPtrArray *paths;
  DfsPacker *packer;
} Upload;

typedef struct
{
  DfsCopy *copy;
  const DfsLocation *source;
  char *name; /* in the destination's folder */
  DfsEntryFunc put;
  gpointer put_data;
  guint64 count; /* of entries */
  gboolean is_folder;
} Download;

static char *
join (const char *folder, const char *name)
{
  return g_str_equal (folder, ".") ? g_strdup (name)
         : g_str_equal (name, ".") ? g_strdup (folder)
                                   : g_strconcat (folder, "/", name, NULL);
}

static gboolean
send_to_sandbox (DfsCopy *self, DfsPackFunc send, gpointer data, GError **error)
{
  g_auto (DfsTransfer) transfer = {
    .script = cp_sh,
    .argv = (const char *[]){ "dfs_copy_in", self->destination.folder, NULL },
    .send = send,
    .data = data,
    .max_reply = MAX_REPLY_BYTES,
  };
  return dfs_transfer_run (&transfer, self->destination.sandbox, self->cancellable, error);
}

/* As with cp, what cannot be read is reported, and the rest is still copied. */
static gboolean
leave_out (DfsCopy *self, const GError *failure)
{
  g_ptr_array_add (self->notes, dfs_printable (failure->message));
  self->incomplete = TRUE;
  return TRUE;
}

/* Adds to @pending the source and the path of each name in it, if it is a folder. */
static gboolean
pack_one (Upload *self, const char *source, const char *path, GQueue *pending, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (!dfs_packer_add_from_disk (self->packer, path, source, &failure))
    return failure->domain == DFS_ERRNO ? leave_out (self->copy, failure)
                                        : dfs_propagate (error, &failure);
  struct stat attr;
  if (lstat (source, &attr) != 0 || !S_ISDIR (attr.st_mode))
    return TRUE;
  g_autoptr (GDir) names = g_dir_open (source, 0, &failure);
  if (names == NULL)
    return leave_out (self->copy, failure);
  for (const char *name; (name = g_dir_read_name (names)) != NULL;)
    if (!g_str_has_prefix (name, PRIVATE_PREFIX))
      {
        g_queue_push_head (pending, join (path, name));
        g_queue_push_head (pending, g_build_filename (source, name, NULL));
      }
  return TRUE;
}

static gboolean
pack_all (DfsPacker *packer, gpointer data, GError **error)
{
  Upload *self = data;
  self->packer = packer;
  dfs_packer_set_tally (packer, &self->copy->tally);
  GQueue pending = G_QUEUE_INIT;
  for (guint i = 0; i < self->paths->len; i++)
    {
      const char *source = self->paths->pdata[i];
      g_queue_push_tail (&pending, g_strdup (source));
      g_queue_push_tail (&pending, dfs_destination_name_source (&self->copy->destination, source));
    }
  gboolean ok = TRUE;
  while (ok && !g_queue_is_empty (&pending))
    {
      g_autofree char *source = g_queue_pop_head (&pending);
      g_autofree char *path = g_queue_pop_head (&pending);
      ok = pack_one (self, source, path, &pending, error);
    }
  g_queue_clear_full (&pending, g_free);
  return ok;
}

static gboolean
check_name (const char *name, GError **error)
{
  return !g_str_has_prefix (name, PRIVATE_PREFIX)
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Choose another name",
                      "Names that start with " PRIVATE_PREFIX " are reserved");
}

gboolean
dfs_copy_from_here (DfsCopy *self, GPtrArray *paths, GError **error)
{
  for (guint i = 0; i < paths->len; i++)
    {
      g_autofree char *name = dfs_destination_name_source (&self->destination, paths->pdata[i]);
      struct stat attr;
      if (lstat (paths->pdata[i], &attr) != 0)
        return dfs_fail_errno (error, errno, "Cannot open %s", (char *) paths->pdata[i]);
      if (!check_name (name, error)
          || !dfs_destination_accepts (&self->destination, S_ISDIR (attr.st_mode), error))
        return FALSE;
    }
  return send_to_sandbox (self, pack_all, &(Upload){ self, paths, NULL }, error);
}

/* The first entry tells whether the source is a folder. If not, it must be the only one, and its
 * name is ignored: so the sandbox never chooses a name beside the one that was asked for. */
static gboolean
admit (Download *self, const DfsTreeEntry *entry, GError **error)
{
  gboolean is_first = self->count++ == 0;
  if (is_first)
    self->is_folder = g_str_equal (entry->path, ".");
  if (!self->is_folder
      && (!is_first || entry->kind == DFS_ENTRY_FOLDER || entry->kind == DFS_ENTRY_HARD_LINK
          || g_str_equal (self->name, ".")))
    {
      g_autofree char *shown = dfs_printable (entry->path);
      return dfs_fail (error, DFS_ERROR_UNTRUSTED, "Check that the sandbox's tar is the real one",
                       "The sandbox sent '%s', which is no part of %s", shown, self->source->label);
    }
  return !is_first || dfs_destination_accepts (&self->copy->destination, self->is_folder, error);
}

static gboolean
take_entry (const DfsTreeEntry *entry, DfsTreeReader *reader, gpointer data, GError **error)
{
  Download *self = data;
  if (!admit (self, entry, error))
    return FALSE;
  if (self->is_folder
      && (g_str_has_prefix (entry->path, PRIVATE_PREFIX)
          || strstr (entry->path, "/" PRIVATE_PREFIX) != NULL))
    return TRUE;
  g_autofree char *path = join (self->name, self->is_folder ? entry->path : ".");
  g_autofree char *earlier =
      entry->kind == DFS_ENTRY_HARD_LINK ? join (self->name, entry->target) : NULL;
  DfsTreeEntry renamed = *entry;
  renamed.path = path;
  renamed.target = earlier ?: entry->target;
  return self->put (&renamed, reader, self->put_data, error);
}

static gboolean
receive_from_sandbox (Download *self, GError **error)
{
  DfsCopy *copy = self->copy;
  g_auto (DfsTransfer) transfer = {
    .script = cp_sh,
    .argv = (const char *[]){ "dfs_copy_out", self->source->path, NULL },
    .receive = take_entry,
    .data = self,
    .max_reply = MAX_REPLY_BYTES,
  };
  if (!dfs_transfer_run (&transfer, self->source->sandbox, copy->cancellable, error))
    return FALSE;
  if (g_bytes_get_size (transfer.reply) > 0 || self->count == 0)
    {
      g_ptr_array_add (
          copy->notes,
          g_strdup_printf ("Cannot read all of %s: %s", self->source->label,
                           *transfer.complaints != '\0' ? transfer.complaints : "tar left it out"));
      copy->incomplete = TRUE;
    }
  return TRUE;
}

static gboolean
write_to_packer (gpointer packer, const void *bytes, gsize size, GError **error)
{
  return dfs_packer_write (packer, bytes, size, error);
}

static gboolean
repack (const DfsTreeEntry *entry, DfsTreeReader *reader, gpointer packer, GError **error)
{
  return dfs_packer_add (packer, entry, error)
         && (entry->kind != DFS_ENTRY_FILE
             || dfs_tree_reader_copy (reader, write_to_packer, packer, error));
}

static gboolean
relay (DfsPacker *packer, gpointer data, GError **error)
{
  Download *self = data;
  dfs_packer_set_tally (packer, &self->copy->tally);
  self->put = repack;
  self->put_data = packer;
  return receive_from_sandbox (self, error);
}

static gboolean
unpack_here (Download *self, GError **error)
{
  const char *folder = self->copy->destination.folder;
  g_autoptr (DfsUnpacker) unpacker = dfs_unpacker_new (folder, error);
  if (unpacker == NULL)
    return FALSE;
  dfs_unpacker_set_tally (unpacker, &self->copy->tally);
  self->put = dfs_unpacker_add;
  self->put_data = unpacker;
  return receive_from_sandbox (self, error)
         && (dfs_sandbox_trusts_git (self->source->sandbox)
             || dfs_git_check_copy (dfs_unpacker_get_staging_path (unpacker), folder, self->name,
                                    self->copy->notes, error))
         && dfs_unpacker_place (unpacker, error);
}

gboolean
dfs_copy_from_sandbox (DfsCopy *self, const DfsLocation *source, GError **error)
{
  g_autofree char *name = dfs_destination_name_source (&self->destination, source->path);
  Download download = { self, source, .name = name };
  if (self->destination.sandbox == NULL)
    return unpack_here (&download, error);
  return check_name (name, error) && send_to_sandbox (self, relay, &download, error);
}
