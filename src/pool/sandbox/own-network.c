#include "pool/sandbox/own-network.h"

#include "pool/sandbox/sandbox-private.h"
#include "provider/notes.h"

#define VERDICT_NOTE "network-verdict"

static const char *const names[] = {
  [DFS_NETWORK_UNKNOWN] = "unknown",
  [DFS_NETWORK_NONE] = "none",
  [DFS_NETWORK_LISTED] = "listed",
  [DFS_NETWORK_OPEN] = "open",
};

const char *
dfs_network_name (DfsNetwork network)
{
  return names[network];
}

void
dfs_own_network_write (DfsSandboxRecord *record, const DfsProvider *provider, gboolean no_network)
{
  if (provider->network != DFS_NETWORK_UNKNOWN && !provider->network_follows_keys)
    dfs_sandbox_record_set (
        record, DFS_MEMBER_NETWORK,
        json_object_new_string (names[no_network ? DFS_NETWORK_NONE : provider->network]));
}

void
dfs_own_network_note_verdict (DfsProvider *provider, gboolean is_enforced)
{
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_bool (note, "enforced", is_enforced);
  dfs_notes_write (provider->notes, VERDICT_NOTE, note, NULL);
}

static gboolean
is_enforced (DfsProvider *provider)
{
  if (!provider->network_is_unverified)
    return TRUE;
  g_autoptr (json_object) note = dfs_notes_read (provider->notes, VERDICT_NOTE);
  return dfs_json_get_bool (note, "enforced");
}

DfsNetwork
dfs_own_network_peek (DfsSandbox *sandbox)
{
  DfsProvider *provider = dfs_sandbox_get_provider (sandbox);
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  DfsNetwork network = provider->network_follows_keys ? provider->network : info->network;
  if (network != DFS_NETWORK_UNKNOWN)
    return network != DFS_NETWORK_NONE || is_enforced (provider) ? network : DFS_NETWORK_UNKNOWN;
  g_autoptr (json_object) learned = dfs_sandbox_load (sandbox, DFS_MEMBER_NETWORK);
  const char *name = json_object_get_string (learned);
  return g_strcmp0 (name, names[DFS_NETWORK_NONE]) == 0   ? DFS_NETWORK_NONE
         : g_strcmp0 (name, names[DFS_NETWORK_OPEN]) == 0 ? DFS_NETWORK_OPEN
                                                          : DFS_NETWORK_UNKNOWN;
}

gboolean
dfs_own_network_learn (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = dfs_sandbox_get_provider (sandbox);
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  gboolean is_described =
      info->id != NULL && (info->template != NULL || info->state != DFS_STATE_PROVISIONING);
  if (provider->adapter->find_network == NULL || info->network != DFS_NETWORK_UNKNOWN
      || !is_described)
    return TRUE;
  g_autoptr (json_object) learned = dfs_sandbox_load (sandbox, DFS_MEMBER_NETWORK);
  if (learned != NULL)
    return TRUE;
  if (!dfs_may_wait (cancellable, error)
      || !provider->adapter->find_network (provider, info, cancellable, error))
    return FALSE;
  dfs_member_store (provider, info->name, info->id, DFS_MEMBER_NETWORK,
                    json_object_new_string (names[info->network]), NULL);
  return TRUE;
}
