man_MANS = contrib/man/differentlyfs.1 contrib/man/differently.1 \
	contrib/man/git-remote-differently.1 contrib/man/differently-pools.conf.5

# Under the prefix, so that an install into a home directory needs no root.
completiondir = $(datadir)/bash-completion/completions
systemunitdir = $(prefix)/lib/systemd/system
userunitdir = $(prefix)/lib/systemd/user

dist_completion_DATA = contrib/completion/differently contrib/completion/differentlyfs
systemunit_DATA = contrib/systemd/mnt-sbx.mount contrib/systemd/differentlyfs-drain@.service
userunit_DATA = contrib/systemd/differentlyfs.service
dist_doc_DATA = README.md

# Users copy these into their own programs.
agentsdir = $(pkgdatadir)/agents
dist_agents_DATA = \
	contrib/agents/adk-environment.mjs \
	contrib/agents/adk_environment.py \
	contrib/agents/deepagents-sandbox.mjs \
	contrib/agents/differently.mjs

filled_in = $(man_MANS) $(systemunit_DATA) $(userunit_DATA)
CLEANFILES += $(filled_in)
EXTRA_DIST += $(filled_in:=.in) \
	debian/changelog debian/control debian/copyright debian/docs debian/rules debian/source/format

# Made again at every run, since `make install` may be given another prefix than `make` was.
$(filled_in): %: %.in always
	@$(MKDIR_P) $(@D) && \
	text=$$(sed -e 's|[@]bindir@|$(bindir)|g' -e 's|[@]VERSION@|$(VERSION)|g' $<) && \
	{ test "$$text" = "$$(cat $@ 2>/dev/null)" || printf '%s\n' "$$text" >$@; }

always:
.PHONY: always
