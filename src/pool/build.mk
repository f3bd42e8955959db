libdifferently_a_SOURCES += \
	src/pool/attachments.c src/pool/attachments.h \
	src/pool/catch-up.c src/pool/catch-up.h \
	src/pool/context.c src/pool/context.h \
	src/pool/describe.c \
	src/pool/fetcher.c src/pool/fetcher.h \
	src/pool/flush.c src/pool/flush.h \
	src/pool/forward.h \
	src/pool/migrate.c src/pool/migrate.h \
	src/pool/needs.c src/pool/needs.h \
	src/pool/network-options.c src/pool/network-options.h \
	src/pool/parts.h \
	src/pool/pool.c src/pool/pool.h \
	src/pool/pools.c src/pool/pools.h \
	src/pool/sandbox.h \
	src/pool/started-jobs.h \
	src/pool/audit/line.c src/pool/audit/line.h \
	src/pool/audit/log.c src/pool/audit/log.h \
	src/pool/audit/reader.c src/pool/audit/reader.h \
	src/pool/audit/segments.c src/pool/audit/segments.h \
	src/pool/operations/create.c src/pool/operations/create.h \
	src/pool/operations/expiry.c src/pool/operations/expiry.h \
	src/pool/operations/idle.c src/pool/operations/idle.h \
	src/pool/operations/inheritance.c src/pool/operations/inheritance.h \
	src/pool/operations/operation.c src/pool/operations/operation.h \
	src/pool/operations/restore.c src/pool/operations/restore.h \
	src/pool/operations/stand-ins.c src/pool/operations/stand-ins.h \
	src/pool/operations/verbs.c \
	src/pool/roster/attach.c src/pool/roster/attach.h \
	src/pool/roster/leftovers.c src/pool/roster/leftovers.h \
	src/pool/roster/list.c src/pool/roster/list.h \
	src/pool/roster/losses.c src/pool/roster/losses.h \
	src/pool/roster/roster.c src/pool/roster/roster.h \
	src/pool/roster/snapshots.c src/pool/roster/snapshots.h \
	src/pool/sandbox/egress.c src/pool/sandbox/egress.h \
	src/pool/sandbox/grants.c src/pool/sandbox/grants.h \
	src/pool/sandbox/own-network.c src/pool/sandbox/own-network.h \
	src/pool/sandbox/exec.c \
	src/pool/sandbox/forward.c \
	src/pool/sandbox/jobs.c src/pool/sandbox/jobs.h \
	src/pool/sandbox/listeners.c src/pool/sandbox/listeners.h \
	src/pool/sandbox/network.c src/pool/sandbox/network.h src/pool/network.h \
	src/pool/sandbox/reverses.c src/pool/sandbox/reverses.h \
	src/pool/sandbox/sandbox.c \
	src/pool/sandbox/sandbox-private.h \
	src/pool/sandbox/started-jobs.c

check_PROGRAMS += tests/unit/test-audit
tests_unit_test_audit_SOURCES = tests/unit/test-audit.c

check_PROGRAMS += tests/unit/test-listeners
tests_unit_test_listeners_SOURCES = tests/unit/test-listeners.c
