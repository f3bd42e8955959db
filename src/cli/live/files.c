#include "cli/live/files.h"

#include "base/remove-tree.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define LARGE_BYTES 5000000
#define PIECE_BYTES ((gsize) 128 * 1024) /* as the kernel asks a mount */

/* The tree: a folder "sub" with the program "run", a file of this name, and "link" to that. */
#define ODD_NAME "caf\303\251 $1"
#define PROGRAM "echo ran\n"
#define TEXT "two\nlines\n"

/* The sandbox's files for one step, with nothing cached. */
typedef struct
{
  DfsTrial *trial;
  char *state_dir; /* for the journal, which a running mount must not take for its own */
  DfsCache *cache;
  DfsNode *folder; /* the trial's own, which starts empty */
  GCancellable *cancellable;
} View;

static void
view_clear (View *self)
{
  g_clear_pointer (&self->folder, dfs_node_unref);
  if (self->cache != NULL)
    dfs_cache_close (self->cache, DFS_CLOSE_DISCARD);
  g_clear_pointer (&self->cache, dfs_cache_unref);
  if (self->state_dir != NULL)
    dfs_remove_tree (self->state_dir);
  g_free (self->state_dir);

  /* The pool's own root may be a folder that outlives the sandbox. */
  if (dfs_pool_get_provider (self->trial->pool)->config->root == NULL)
    return;
  DfsTrial uninterrupted = *self->trial;
  uninterrupted.interrupted = NULL;
  g_free (dfs_trial_run (&uninterrupted, uninterrupted.sandbox, "rm -rf $name", NULL));
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (View, view_clear)

/* Returns: (transfer full): the output of @command, which first runs in the new folder */
static char *
view_open (View *self, DfsTrial *trial, const char *command, GError **error)
{
  self->trial = trial;
  g_autofree char *script = g_strconcat ("rm -rf $name; mkdir $name; cd $name\n", command, NULL);
  g_autofree char *output = dfs_trial_run (trial, trial->sandbox, script, error);
  self->state_dir = output != NULL ? g_dir_make_tmp ("differently-check-XXXXXX", error) : NULL;
  if (self->state_dir == NULL)
    return NULL;

  /* Each cache needs a session of its own in the sandbox, and so a remote of its own. */
  g_autoptr (DfsRemote) remote =
      dfs_remote_new (dfs_remote_get_gate (dfs_sandbox_get_remote (trial->sandbox)), NULL);
  const DfsCacheOptions options = { .state_dir = self->state_dir, .timeout = DFS_SECONDS (60) };
  self->cache = dfs_cache_new (remote, &options);
  self->cancellable = trial->interrupted;
  g_autoptr (DfsNode) root = dfs_cache_ref_root (self->cache);
  struct stat status;
  self->folder = dfs_node_lookup (root, trial->name, &status, self->cancellable, error);
  return self->folder != NULL ? g_steal_pointer (&output) : NULL;
}

static gboolean
write_file (View *self, DfsNode *dir, const char *name, mode_t mode, const char *data, gsize size,
            GError **error)
{
  struct stat status;
  DfsFile *file = dfs_node_create (dir, name, S_IFREG | mode, O_WRONLY | O_CREAT | O_EXCL, &status,
                                   self->cancellable, error);
  gboolean written = file != NULL;
  for (gsize at = 0; written && at < size; at += PIECE_BYTES)
    written = dfs_file_write (file, (off_t) at, data + at, MIN (size - at, PIECE_BYTES),
                              DFS_WRITE_AT_OFFSET, self->cancellable, error);
  written = written && dfs_file_flush (file, self->cancellable, error);
  g_clear_pointer (&file, dfs_file_release);
  return written;
}

static GString *
read_file (View *self, DfsNode *dir, const char *name, struct stat *out_status, GError **error)
{
  DfsPages pages;
  g_autoptr (DfsNode) node = dfs_node_lookup (dir, name, out_status, self->cancellable, error);
  DfsFile *file = node != NULL ? dfs_node_open (node, O_RDONLY, DFS_CALL_IS_RETRY, &pages,
                                                self->cancellable, error)
                               : NULL;
  if (file == NULL)
    return NULL;

  g_autoptr (GString) data = g_string_new (NULL);
  gsize size = PIECE_BYTES;
  while (data != NULL && size == PIECE_BYTES && data->len <= LARGE_BYTES)
    {
      g_autoptr (GBytes) piece =
          dfs_file_read (file, (off_t) data->len, PIECE_BYTES, self->cancellable, error);
      const char *bytes = piece != NULL ? g_bytes_get_data (piece, &size) : NULL;
      if (piece == NULL)
        g_string_free (g_steal_pointer (&data), TRUE);
      else if (size != 0)
        g_string_append_len (data, bytes, (gssize) size);
    }
  dfs_file_release (file);
  return g_steal_pointer (&data);
}

gboolean
dfs_step_write_tree (DfsTrial *trial, GError **error)
{
  g_auto (View) view = { 0 };
  g_autofree char *opened = view_open (&view, trial, ":", error);
  if (opened == NULL)
    return FALSE;
  struct stat status;
  g_autoptr (DfsNode) sub =
      dfs_node_make (view.folder, "sub", S_IFDIR | 0755, NULL, &status, view.cancellable, error);
  if (sub == NULL || !write_file (&view, sub, "run", 0755, PROGRAM, strlen (PROGRAM), error)
      || !write_file (&view, sub, ODD_NAME, 0644, TEXT, strlen (TEXT), error))
    return FALSE;
  g_autoptr (DfsNode) link =
      dfs_node_make (sub, "link", S_IFLNK | 0777, ODD_NAME, &status, view.cancellable, error);
  return link != NULL && dfs_cache_sync (view.cache, view.cancellable, error)
         && dfs_trial_expect_output (trial, trial->sandbox,
                                     "cd $name/sub; ./run; readlink link; cat link",
                                     "ran\n" ODD_NAME "\n" TEXT, "The tree arrived changed", error);
}

gboolean
dfs_step_read_tree (DfsTrial *trial, GError **error)
{
  g_auto (View) view = { 0 };
  g_autofree char *opened =
      view_open (&view, trial,
                 "mkdir sub; cd sub; printf '" PROGRAM "' >run; chmod 755 run\n"
                 "printf '" TEXT "' >'" ODD_NAME "'; ln -s '" ODD_NAME "' link",
                 error);
  if (opened == NULL)
    return FALSE;
  struct stat status;
  g_autoptr (DfsNode) sub = dfs_node_lookup (view.folder, "sub", &status, view.cancellable, error);
  g_autoptr (DfsNode) link =
      sub != NULL ? dfs_node_lookup (sub, "link", &status, view.cancellable, error) : NULL;
  g_autofree char *target = link != NULL ? dfs_node_readlink (link, NULL, error) : NULL;
  g_autoptr (GString) text = target != NULL ? read_file (&view, sub, target, &status, error) : NULL;
  g_autoptr (GString) program = text != NULL ? read_file (&view, sub, "run", &status, error) : NULL;
  return program != NULL
         && dfs_trial_expect (g_str_equal (text->str, TEXT) && g_str_equal (program->str, PROGRAM)
                                  && status.st_mode == (S_IFREG | 0755),
                              "The tree came back changed", error);
}

/* Returns: (transfer full): what sha256sum prints for such an input */
static char *
format_checksum (const char *data, gsize size)
{
  g_autofree char *sum =
      g_compute_checksum_for_data (G_CHECKSUM_SHA256, (const guchar *) data, size);
  return g_strconcat (sum, "  -\n", NULL);
}

gboolean
dfs_step_write_large_file (DfsTrial *trial, GError **error)
{
  g_autoptr (GBytes) noise = dfs_trial_make_noise (LARGE_BYTES);
  const char *data = g_bytes_get_data (noise, NULL);
  g_autofree char *sum = format_checksum (data, LARGE_BYTES);
  g_auto (View) view = { 0 };
  g_autofree char *opened = view_open (&view, trial, ":", error);
  return opened != NULL && write_file (&view, view.folder, "large", 0644, data, LARGE_BYTES, error)
         && dfs_cache_sync (view.cache, view.cancellable, error)
         && dfs_trial_expect_output (trial, trial->sandbox, "sha256sum <$name/large", sum,
                                     "The file arrived changed", error);
}

gboolean
dfs_step_read_large_file (DfsTrial *trial, GError **error)
{
  g_auto (View) view = { 0 };
  g_autofree char *wanted = view_open (
      &view, trial, "head -c " G_STRINGIFY (LARGE_BYTES) " /dev/urandom >large; sha256sum <large",
      error);
  struct stat status;
  g_autoptr (GString) data =
      wanted != NULL ? read_file (&view, view.folder, "large", &status, error) : NULL;
  if (data == NULL)
    return FALSE;
  g_autofree char *sum = format_checksum (data->str, data->len);
  return dfs_trial_expect (g_str_has_suffix (wanted, sum), "The file came back changed", error);
}
