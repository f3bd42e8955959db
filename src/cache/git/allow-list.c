#include "cache/git/allow-list.h"

#include <limits.h>

#include "shell/write/change.h"

#define GITDIR_PREFIX "gitdir:"

typedef enum
{
  ANY_VALUE,
  ONE_OF,              /* the row's values */
  PATH_FROM_GIT_DIR,   /* it may climb as far as files/ */
  PATH_FROM_WORK_TREE, /* it may not climb, since we do not know where that is */
} Rule;

typedef struct
{
  const char *section; /* with ".*", any subsection of it */
  const char *names;   /* with "*", any name */
  Rule rule;
  const char *values;
} Row;

/* Not here, though they may look harmless: remote.*.promisor and extensions.partialClone make
 * `git log -p` fetch from the sandbox's choice of server, and log.showSignature and format.pretty
 * start gpg. A URL is only used by a deliberate fetch or push. */
static const Row git_rows[] = {
  { "core",
    "abbrev autocrlf bare checkstat commentchar commitgraph compression eol filemode fscache "
    "ignorecase logallrefupdates longpaths multipackindex precomposeunicode preloadindex quotepath "
    "repositoryformatversion safecrlf sharedrepository sparsecheckout sparsecheckoutcone "
    "splitindex symlinks trustctime untrackedcache whitespace",
    ANY_VALUE, NULL },
  { "core", "fsmonitor", ONE_OF, "false" },
  { "core", "worktree", PATH_FROM_GIT_DIR, NULL },
  { "core", "attributesfile excludesfile hookspath", PATH_FROM_WORK_TREE, NULL },
  { "extensions", "noop objectformat preciousobjects relativeworktrees worktreeconfig", ANY_VALUE,
    NULL },
  { "extensions", "refstorage", ONE_OF, "files reftable" },
  { "remote.*", "fetch gh-resolved mirror prune push pushurl skipdefaultupdate tagopt url",
    ANY_VALUE, NULL },
  { "remote", "pushdefault", ANY_VALUE, NULL },
  { "branch.*",
    "description gh-merge-base github-pr-base-branch github-pr-owner-number merge pushremote "
    "rebase "
    "remote vscode-merge-base",
    ANY_VALUE, NULL },
  { "branch", "autosetupmerge autosetuprebase sort", ANY_VALUE, NULL },
  { "submodule.*", "active branch fetchrecursesubmodules ignore shallow url", ANY_VALUE, NULL },
  { "submodule.*", "update", ONE_OF, "checkout merge none rebase" },
  { "submodule", "active fetchjobs recurse", ANY_VALUE, NULL },
  { "user", "email name useconfigonly", ANY_VALUE, NULL },
  { "author", "email name", ANY_VALUE, NULL },
  { "committer", "email name", ANY_VALUE, NULL },
  { "advice", "*", ANY_VALUE, NULL },
  { "color", "*", ANY_VALUE, NULL },
  { "color.*", "*", ANY_VALUE, NULL },
  { "blame", "ignorerevsfile", PATH_FROM_WORK_TREE, NULL },
  { "commit", "cleanup gpgsign verbose", ANY_VALUE, NULL },
  { "commit", "template", PATH_FROM_WORK_TREE, NULL },
  { "diff", "algorithm colormoved ignoresubmodules mnemonicprefix noprefix renamelimit renames",
    ANY_VALUE, NULL },
  { "feature", "manyfiles", ANY_VALUE, NULL },
  { "fetch", "parallel prune prunetags recursesubmodules", ANY_VALUE, NULL },
  { "gc", "auto autodetach", ANY_VALUE, NULL },
  { "http", "postbuffer", ANY_VALUE, NULL },
  { "index", "skiphash sparse version", ANY_VALUE, NULL },
  { "init", "defaultbranch", ANY_VALUE, NULL },
  { "lfs", "repositoryformatversion", ANY_VALUE, NULL },
  { "lfs.*", "access locksverify", ANY_VALUE, NULL },
  { "log", "date decorate follow", ANY_VALUE, NULL },
  { "maintenance", "auto strategy", ANY_VALUE, NULL },
  { "merge", "autostash conflictstyle ff renamelimit renames", ANY_VALUE, NULL },
  { "pull", "ff rebase", ANY_VALUE, NULL },
  { "push", "autosetupremote default followtags", ANY_VALUE, NULL },
  { "rebase", "autosquash autostash updaterefs", ANY_VALUE, NULL },
  { "receive", "denycurrentbranch denydeletes denynonfastforwards", ANY_VALUE, NULL },
  { "rerere", "autoupdate enabled", ANY_VALUE, NULL },
  { "safe", "directory", ANY_VALUE, NULL }, /* git ignores it in a repository */
  { "status", "branch short showuntrackedfiles", ANY_VALUE, NULL },
  { "tag", "gpgsign sort", ANY_VALUE, NULL },
  { 0 },
};

static const Row hg_rows[] = {
  { "paths", "*", ANY_VALUE, NULL },
  { "phases", "publish", ANY_VALUE, NULL },
  { "ui", "username", ANY_VALUE, NULL },
  { 0 },
};

/* The host's kernel follows links, and a ".." after a link could lead anywhere. A name that only
 * starts with ".." is refused too, since a reader that was told of a smaller size would cut it. */
char *
dfs_git_resolve (const DfsGitPlace *place, const char *target)
{
  gboolean is_absolute = *target == '/';
  if (is_absolute && (place->host_path == NULL || !dfs_path_is_within (target, place->host_path)))
    return NULL;
  if (is_absolute)
    target += strlen (place->host_path);
  g_autoptr (GString) path = g_string_new (is_absolute ? "." : place->folder);
  g_auto (GStrv) parts = g_strsplit (target, "/", -1);
  gboolean may_climb = TRUE;
  for (char **part = parts; *part != NULL; part++)
    {
      if (g_str_has_prefix (*part, ".."))
        {
          const char *slash = strrchr (path->str, '/');
          if (!g_str_equal (*part, "..") || !may_climb || slash == NULL)
            return NULL;
          g_string_truncate (path, slash - path->str);
        }
      else if (**part != '\0' && !g_str_equal (*part, "."))
        {
          g_string_append_printf (path, "/%s", *part);
          may_climb = FALSE;
        }
    }
  return g_strdup (path->str);
}

static gboolean
has_word (const char *words, const char *word)
{
  gsize length = strlen (word);
  for (const char *next = words; *next != '\0'; next += strspn (next, " "))
    {
      gsize size = strcspn (next, " ");
      if (size == length && memcmp (next, word, size) == 0)
        return TRUE;
      next += size;
    }
  return FALSE;
}

/* git expands a leading "~", "%(prefix)" or ":(optional)". */
static gboolean
stays_inside (const DfsGitPlace *place, const char *path)
{
  g_autofree char *resolved = strchr ("~%:", *path) == NULL ? dfs_git_resolve (place, path) : NULL;
  return resolved != NULL;
}

static gboolean
allows_value (const Row *row, const DfsGitPlace *place, const char *value)
{
  if (row->rule == ANY_VALUE || value == NULL)
    return row->rule == ANY_VALUE;
  if (row->rule == ONE_OF)
    return has_word (row->values, value);
  if (row->rule == PATH_FROM_GIT_DIR)
    return stays_inside (place, value);
  return g_str_equal (value, "/dev/null")
         || stays_inside (&(DfsGitPlace){ ".", place->host_path }, value);
}

static gboolean
allows (const Row *rows, const DfsGitPlace *place, const DfsSetting *setting)
{
  const char *first_dot = strchr (setting->key, '.');
  const char *last_dot = strrchr (setting->key, '.');
  if (first_dot == NULL)
    return FALSE;
  g_autofree char *section = g_strdup_printf ("%.*s%s", (int) (first_dot - setting->key),
                                              setting->key, first_dot != last_dot ? ".*" : "");
  for (const Row *row = rows; row->section != NULL; row++)
    if (g_str_equal (row->section, section)
        && (g_str_equal (row->names, "*") || has_word (row->names, last_dot + 1)))
      return allows_value (row, place, setting->value);
  return FALSE;
}

gboolean
dfs_git_allows (const DfsGitPlace *place, const DfsSetting *setting)
{
  return allows (git_rows, place, setting);
}

gboolean
dfs_hg_allows (const DfsGitPlace *place, const DfsSetting *setting)
{
  return allows (hg_rows, place, setting);
}

gboolean
dfs_setting_is_include (const DfsSetting *setting)
{
  return g_str_has_prefix (setting->key, "include.")
         || g_str_has_prefix (setting->key, "includeif.");
}

static guint
depth_of (const char *path)
{
  guint depth = 0;
  for (; *path != '\0'; path++)
    depth += *path == '/';
  return depth;
}

/* A common directory's core.worktree can be taken from the folder that points to it, so that
 * folder must be at least as deep. */
gboolean
dfs_git_follow_pointer (const DfsGitPlace *place, DfsGitName kind, const char *text, gsize size,
                        char **out_path)
{
  *out_path = NULL;
  while (size > 0 && (text[size - 1] == '\n' || text[size - 1] == '\r'))
    size--;
  g_autofree char *line = g_strndup (size > 0 ? text : "", size);
  const char *target = line;
  if (kind == DFS_NAME_DOT_GIT)
    {
      if (!g_str_has_prefix (line, GITDIR_PREFIX))
        return TRUE;
      target += strlen (GITDIR_PREFIX) + (line[strlen (GITDIR_PREFIX)] == ' ');
    }
  g_autofree char *path = strlen (line) == size && size < PATH_MAX && !g_ascii_isspace (*target)
                              ? dfs_git_resolve (place, target)
                              : NULL;
  if (path == NULL || (kind == DFS_NAME_COMMONDIR && depth_of (path) > depth_of (place->folder)))
    return FALSE;
  *out_path = g_steal_pointer (&path);
  return TRUE;
}
