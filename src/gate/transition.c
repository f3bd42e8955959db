#include "gate/transition.h"

static const DfsTransition failed = { DFS_PHASE_FAILED, DFS_STATE_ERROR };

static DfsTransition
follow_from (DfsState state)
{
  return (DfsTransition){ DFS_PHASE_FOLLOWING, state };
}

DfsTransition
dfs_transition_on_request (DfsOperation operation, DfsState state)
{
  if (operation == DFS_OPERATION_CREATE || operation == DFS_OPERATION_RESTORE)
    state = DFS_STATE_PROVISIONING;
  else if (operation == DFS_OPERATION_PAUSE)
    state = DFS_STATE_PAUSING;
  else if (operation == DFS_OPERATION_RESUME)
    state = DFS_STATE_RESUMING;
  return (DfsTransition){ DFS_PHASE_REQUESTED, state };
}

/* Whether the provider said no, and so changed nothing. */
static gboolean
is_refusal (const GError *failure)
{
  return failure->domain == DFS_ERROR && !dfs_error_is (failure, DFS_ERROR_UNAVAILABLE)
         && !dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED);
}

DfsTransition
dfs_transition_on_end (DfsOperation operation, DfsState before, DfsPhase phase,
                       const GError *failure)
{
  if (operation == DFS_OPERATION_COPY || (operation == DFS_OPERATION_RESTORE && failure != NULL))
    return follow_from (before);
  if (failure == NULL)
    return follow_from (operation == DFS_OPERATION_PAUSE ? DFS_STATE_PAUSED : DFS_STATE_RUNNING);
  if (operation == DFS_OPERATION_CREATE)
    return phase == DFS_PHASE_REQUESTED || dfs_error_is (failure, DFS_ERROR_EXISTS)
               ? follow_from (DFS_STATE_GONE)
               : failed;

  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return follow_from (DFS_STATE_GONE);
  if (phase == DFS_PHASE_ACCEPTED && dfs_error_is (failure, DFS_ERROR_UNAVAILABLE))
    return failed;
  if (phase == DFS_PHASE_REQUESTED && before != DFS_STATE_ERROR && is_refusal (failure))
    return follow_from (before);
  /* Only the provider knows how it went. In a state of transition, the next command asks it. */
  return follow_from (dfs_transition_on_request (operation, before).state);
}
