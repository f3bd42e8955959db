#include "recorded-tree.h"

#ifndef TRACES
#define TRACES "tests/unit/traces"
#endif

static guint64
take_number (char **text)
{
  return g_ascii_strtoull (*text, text, 10);
}

/* Returns the directory that the next word belongs to. */
static DfsNode *
add_entry (RecordedTree *self, DfsNode *dir, char *word)
{
  gboolean hidden = *word == '.';
  word += hidden;
  g_autofree char *name =
      g_strdup_printf ("%s%08u", hidden ? "." : "", (guint) take_number (&word));
  gboolean is_dir = *word++ == '(';
  g_autoptr (DfsNode) node = dfs_node_new (self->tree, (is_dir ? S_IFDIR : S_IFREG) | ACCESSPERMS);
  node->size = node->base.size = take_number (&word);
  dfs_dir_attach (dir, name, node);
  g_ptr_array_add (is_dir ? self->dirs : self->files, node);
  return is_dir ? node : dir;
}

RecordedTree *
recorded_tree_load (const char *name)
{
  g_autofree char *path = g_strdup_printf ("%s/%s.txt", TRACES, name);
  g_autofree char *text = NULL;
  g_assert_true (g_file_get_contents (path, &text, NULL, NULL));
  RecordedTree *self = g_new (RecordedTree, 1);
  *self =
      (RecordedTree){ dfs_tree_new (&(DfsTreeOptions){ .trusts_git = TRUE }), g_ptr_array_new (),
                      g_ptr_array_new (), g_strsplit_set (g_strchomp (text), " \n", -1) };
  g_mutex_lock (&self->tree->lock);
  DfsNode *dir = self->tree->root = dfs_node_new (self->tree, S_IFDIR | ACCESSPERMS);
  g_ptr_array_add (self->dirs, dir);
  for (char **word = self->words; **word != '@'; word++)
    dir = **word == ')' ? dfs_node_parent (dir) : add_entry (self, dir, *word);
  return self;
}

void
recorded_tree_free (RecordedTree *self)
{
  dfs_dir_lose_all (self->tree->root);
  g_clear_pointer (&self->tree->root, dfs_node_unref);
  g_mutex_unlock (&self->tree->lock);
  dfs_tree_unref (self->tree);
  g_ptr_array_unref (self->files);
  g_ptr_array_unref (self->dirs);
  g_strfreev (self->words);
  g_free (self);
}

static void
add_reads (RecordedTree *self, GArray *reads, char *word)
{
  guint64 first = take_number (&word);
  if (*word == '+')
    {
      RecordedRead read = { self->files->pdata[first], 0, 0 };
      word++;
      read.offset = take_number (&word);
      word++;
      read.size = take_number (&word);
      g_array_append_val (reads, read);
      return;
    }
  guint64 last = *word++ == '-' ? take_number (&word) : first;
  for (guint64 i = first; i <= last; i++)
    {
      DfsNode *node = self->files->pdata[i];
      g_array_append_val (reads, ((RecordedRead){ node, 0, node->size }));
    }
}

GArray *
recorded_tree_get_reads (RecordedTree *self, const char *program)
{
  GArray *reads = g_array_new (FALSE, FALSE, sizeof (RecordedRead));
  gboolean is_wanted = FALSE;
  for (char **word = self->words; *word != NULL; word++)
    if (**word == '@')
      is_wanted = g_str_equal (*word + 1, program);
    else if (is_wanted)
      add_reads (self, reads, *word);
  g_assert_cmpuint (reads->len, >, 0);
  return reads;
}
