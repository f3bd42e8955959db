/* What git would make of a side: its ignore rules and its repositories, read as plain files. A
 * sandbox can forge all of it. */
#pragma once

#include "cli/diff/side.h"

typedef enum
{
  DFS_SURVEY_RULES = 1 << 0,
  DFS_SURVEY_FOLDERS = 1 << 1,
  DFS_SURVEY_REPOSITORIES = 1 << 2,
} DfsSurveyParts;

typedef enum
{
  /* Rules. A folder's name is "." or starts with "./", from the top of the enclosing work tree. */
  DFS_FINDING_GITIGNORE = 'G', /* named by its folder */
  DFS_FINDING_WORK_TREE = 'R', /* the next two belong to the last of these */
  DFS_FINDING_INDEX = 'I',     /* named as in .git */
  DFS_FINDING_EXCLUDE = 'X',

  DFS_FINDING_FOLDER = 'D', /* each one near the side's root, starting with "./" */

  /* Repositories, by absolute paths. */
  DFS_FINDING_ROOT = 'A',
  DFS_FINDING_GIT_FOLDER = 'F', /* this and the next have a name that git looks for */
  DFS_FINDING_GIT_FILE = 'N',
  DFS_FINDING_POINTER = 'P', /* a .git file or a commondir */
  DFS_FINDING_LINK = 'L',    /* any symlink */
} DfsFindingKind;

typedef struct
{
  DfsFindingKind kind;
  char *name;
  GBytes *content;
} DfsFinding;

/* Returns: (transfer full) (element-type DfsFinding): an empty array */
GPtrArray *dfs_findings_new (void);
void dfs_findings_add (GPtrArray *findings, DfsFindingKind kind, const char *name,
                       const char *text);

/* @prefix: the way from the top of the enclosing work tree to a folder: "", or with a final '/'
 * Returns: (transfer full) (element-type DfsFinding) */
GPtrArray *dfs_diff_survey (DfsDiffSide *side, DfsSurveyParts parts, const char *prefix,
                            GCancellable *cancellable, GError **error);
