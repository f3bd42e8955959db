/* Chooses the branch for a pull, and moves it. */
#pragma once

#include "cli/project/pulls.h"
#include "cli/project/work.h"

typedef struct
{
  char *name;
  char *old;         /* nullable: where it is now */
  char *commit;      /* where it goes: the work's tip, or @old if that has the same work */
  gboolean replaces; /* @old is from an earlier pull, and no ancestor of @commit */
  const char *why;   /* nullable: what is wrong with the branch that was asked for */
} DfsBranch;

void dfs_branch_clear (DfsBranch *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsBranch, dfs_branch_clear)

/* By git's rules. */
gboolean dfs_branch_check_name (const char *name, GError **error);

/* Takes the first of @wanted, @wanted-2, @wanted-3 and so on that loses nothing. */
gboolean dfs_branch_choose (DfsBranch *self, const char *wanted, const DfsWork *work,
                            const DfsPulls *pulls, GError **error);
/* Fails if someone has moved it meanwhile. */
gboolean dfs_branch_move (const DfsBranch *self, const DfsWork *work, GError **error);
