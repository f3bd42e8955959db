/* Lines from an MCP client. */
#include "cli/mcp/message.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (DfsMcpLine) line = dfs_mcp_line_parse ((const char *) data, size);
  for (guint i = 0; i < line->messages->len; i++)
    {
      const DfsMcpMessage *message = &g_array_index (line->messages, DfsMcpMessage, i);
      g_assert_true ((message->method != NULL) != (message->refusal != NULL));
      g_assert_true (message->refusal == NULL
                     || strchr (dfs_json_text (message->refusal), '\n') == NULL);
    }
  return 0;
}
