/* The rules by which our own operations move a sandbox from state to state. lifecycle.h applies
 * them. */
#pragma once

#include "provider/provider.h"

typedef enum
{
  DFS_OPERATION_NONE,
  DFS_OPERATION_CREATE,
  DFS_OPERATION_PAUSE,
  DFS_OPERATION_RESUME,
  DFS_OPERATION_COPY, /* a snapshot or a fork, during which some providers stop the sandbox */
  DFS_OPERATION_RESTORE,
} DfsOperation;

/* Who decides the state. Every phase but the first pins it. */
typedef enum
{
  DFS_PHASE_FOLLOWING, /* the provider */
  DFS_PHASE_REQUESTED, /* an operation, whose request has gone to the provider, */
  DFS_PHASE_ACCEPTED,  /* has been accepted there, */
  DFS_PHASE_ANSWERING, /* or has led to a sandbox that answers commands */
  DFS_PHASE_FAILED,    /* an earlier operation, as a provider may call a dead sandbox running */
} DfsPhase;

typedef struct
{
  DfsPhase phase;
  DfsState state;
} DfsTransition;

/* Where a sandbox in @state goes when the request of @operation is sent. */
DfsTransition dfs_transition_on_request (DfsOperation operation, DfsState state);

/* Where it goes when an operation that found it in @before, and got as far as @phase, ends.
 * @failure is %NULL for a success. */
DfsTransition dfs_transition_on_end (DfsOperation operation, DfsState before, DfsPhase phase,
                                     const GError *failure);
