bin_PROGRAMS += differently
differently_SOURCES = \
	src/cli/command.c src/cli/command.h \
	src/cli/commands/admin-gcp-setup.c \
	src/cli/commands/admin-pool-add.c \
	src/cli/commands/admin-pool-list.c \
	src/cli/commands/admin-pool-remove.c \
	src/cli/commands/admin-pool-set.c \
	src/cli/commands/admin-secret-put.c \
	src/cli/commands/attach.c \
	src/cli/commands/audit.c \
	src/cli/commands/check.c \
	src/cli/commands/cp.c \
	src/cli/commands/create.c \
	src/cli/commands/ctl.c \
	src/cli/commands/detach.c \
	src/cli/commands/diff.c \
	src/cli/commands/exec.c \
	src/cli/commands/info.c \
	src/cli/commands/jobs.c \
	src/cli/commands/logs.c \
	src/cli/commands/ls.c \
	src/cli/commands/mcp.c \
	src/cli/commands/pull.c \
	src/cli/commands/push.c \
	src/cli/commands/reload.c \
	src/cli/commands/rm.c \
	src/cli/commands/run.c \
	src/cli/commands/shell.c \
	src/cli/commands/unmount.c \
	src/cli/deleter.c src/cli/deleter.h \
	src/cli/diff/folder.c src/cli/diff/folder.h \
	src/cli/diff/git.c src/cli/diff/git.h \
	src/cli/diff/ignore.c src/cli/diff/ignore.h \
	src/cli/diff/patch.c src/cli/diff/patch.h \
	src/cli/diff/path.c src/cli/diff/path.h \
	src/cli/diff/repositories.c src/cli/diff/repositories.h \
	src/cli/diff/side.c src/cli/diff/side.h \
	src/cli/diff/survey.c src/cli/diff/survey.h \
	src/cli/git-remote.c src/cli/git-remote.h \
	src/cli/interrupt.c src/cli/interrupt.h \
	src/cli/invocation.c src/cli/invocation.h \
	src/cli/launch/backend.h \
	src/cli/launch/capture.c src/cli/launch/capture.h \
	src/cli/launch/launch.c src/cli/launch/launch.h \
	src/cli/launch/signals.c src/cli/launch/signals.h \
	src/cli/launch/via-mount.c \
	src/cli/launch/via-provider.c \
	src/cli/live/commands.c src/cli/live/commands.h \
	src/cli/live/files.c src/cli/live/files.h \
	src/cli/live/lifecycle.c src/cli/live/lifecycle.h \
	src/cli/live/live.c src/cli/live/live.h \
	src/cli/live/network.c src/cli/live/network.h \
	src/cli/live/trial.c src/cli/live/trial.h \
	src/cli/main.c \
	src/cli/mcp/call.c src/cli/mcp/call.h \
	src/cli/mcp/clients.c src/cli/mcp/clients.h \
	src/cli/mcp/commands.c src/cli/mcp/commands.h \
	src/cli/mcp/files.c src/cli/mcp/files.h \
	src/cli/mcp/media.c src/cli/mcp/media.h \
	src/cli/mcp/message.c src/cli/mcp/message.h \
	src/cli/mcp/server-command.c src/cli/mcp/server-command.h \
	src/cli/mcp/server.c src/cli/mcp/server.h \
	src/cli/mcp/text.c src/cli/mcp/text.h \
	src/cli/mcp/tools.c src/cli/mcp/tools.h \
	src/cli/mount-link.c src/cli/mount-link.h \
	src/cli/mount.c src/cli/mount.h \
	src/cli/project/branch.c src/cli/project/branch.h \
	src/cli/project/changes.c src/cli/project/changes.h \
	src/cli/project/checkout.c src/cli/project/checkout.h \
	src/cli/project/commit.c src/cli/project/commit.h \
	src/cli/project/fetch.c src/cli/project/fetch.h \
	src/cli/project/filters.c src/cli/project/filters.h \
	src/cli/project/guard.c src/cli/project/guard.h \
	src/cli/project/inventory.c src/cli/project/inventory.h \
	src/cli/project/manifest.c src/cli/project/manifest.h \
	src/cli/project/plan.c src/cli/project/plan.h \
	src/cli/project/project.c src/cli/project/project.h \
	src/cli/project/pull.c src/cli/project/pull.h \
	src/cli/project/pulls.c src/cli/project/pulls.h \
	src/cli/project/push.c src/cli/project/push.h \
	src/cli/project/repository.c src/cli/project/repository.h \
	src/cli/project/seed.c src/cli/project/seed.h \
	src/cli/project/source.c src/cli/project/source.h \
	src/cli/project/survey.c src/cli/project/survey.h \
	src/cli/project/work.c src/cli/project/work.h \
	src/cli/settings.c src/cli/settings.h \
	src/cli/streams.c src/cli/streams.h \
	src/cli/table.c src/cli/table.h \
	src/cli/target.c src/cli/target.h \
	src/cli/tty.c src/cli/tty.h \
	src/cli/workspace.c src/cli/workspace.h

# git's remote helper is the same program under another name.
all-local: git-remote-differently
git-remote-differently:
	$(AM_V_GEN) ln -sf differently $@
CLEANFILES += git-remote-differently

install-exec-hook:
	ln -sf differently "$(DESTDIR)$(bindir)/git-remote-differently"
uninstall-hook:
	rm -f "$(DESTDIR)$(bindir)/git-remote-differently"

embedded_scripts += \
	src/cli/live/network.sh \
	src/cli/diff/survey.sh \
	src/cli/diff/tree.sh \
	src/cli/mcp/files.sh \
	src/cli/mcp/write.sh

script_parts += src/cli/mcp/files.sh

embedded_scripts += src/cli/project/fetch.sh src/cli/project/push.sh src/cli/project/survey.sh
script_parts += src/cli/project/marker.sh

check_PROGRAMS += tests/unit/test-mcp-text
tests_unit_test_mcp_text_SOURCES = tests/unit/test-mcp-text.c src/cli/mcp/text.c
