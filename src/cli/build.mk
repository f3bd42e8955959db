EXTRA_DIST += src/cli/mcp/message.c src/cli/mcp/message.h src/cli/mcp/text.c src/cli/mcp/text.h
