libdifferently_a_SOURCES += \
	src/cache/attrs.c \
	src/cache/cache.c src/cache/cache.h \
	src/cache/fetch/download.c src/cache/fetch/download.h \
	src/cache/fetch/downloader.c src/cache/fetch/downloader.h \
	src/cache/fetch/fill.c src/cache/fetch/fill.h \
	src/cache/fetch/lister.c src/cache/fetch/lister.h \
	src/cache/fetch/merge.c src/cache/fetch/merge.h \
	src/cache/fetch/prefetch.c src/cache/fetch/prefetch.h \
	src/cache/fetch/read-ahead.c src/cache/fetch/read-ahead.h \
	src/cache/fetch/revalidation.c src/cache/fetch/revalidation.h \
	src/cache/fetch/source.c src/cache/fetch/source.h \
	src/cache/fetch/trail.c src/cache/fetch/trail.h \
	src/cache/fetch/version.c src/cache/fetch/version.h \
	src/cache/fetch/walks.c src/cache/fetch/walks.h \
	src/cache/file.c \
	src/cache/git/allow-list.c src/cache/git/allow-list.h \
	src/cache/git/approvals.c src/cache/git/approvals.h \
	src/cache/git/git-dirs.c src/cache/git/git-dirs.h \
	src/cache/git/names.c src/cache/git/names.h \
	src/cache/git/settings.c src/cache/git/settings.h \
	src/cache/guard.c src/cache/guard.h \
	src/cache/journal/format.h \
	src/cache/journal/journal.c src/cache/journal/journal.h \
	src/cache/journal/leftover.h \
	src/cache/journal/log.c src/cache/journal/log.h \
	src/cache/journal/replay.c src/cache/journal/replay.h \
	src/cache/journal/rescue.c src/cache/journal/rescue.h \
	src/cache/journal/segment.c src/cache/journal/segment.h \
	src/cache/names.c \
	src/cache/private.h \
	src/cache/ranges.c \
	src/cache/tree/chunks.c src/cache/tree/chunks.h \
	src/cache/tree/entries.c \
	src/cache/tree/events.c src/cache/tree/events.h \
	src/cache/tree/forest.c src/cache/tree/forest.h \
	src/cache/tree/kernel.c \
	src/cache/tree/leases.c src/cache/tree/leases.h \
	src/cache/tree/node.c \
	src/cache/tree/numbers.c src/cache/tree/numbers.h \
	src/cache/tree/order.c src/cache/tree/order.h \
	src/cache/tree/readers.c src/cache/tree/readers.h \
	src/cache/tree/ref.h \
	src/cache/tree/sandbox-clock.c src/cache/tree/sandbox-clock.h \
	src/cache/tree/symlink.c src/cache/tree/symlink.h \
	src/cache/tree/tree.c src/cache/tree/tree.h \
	src/cache/watch.c src/cache/watch.h \
	src/cache/writeback/basis.c src/cache/writeback/basis.h \
	src/cache/writeback/dependents.c src/cache/writeback/dependents.h \
	src/cache/writeback/dirty.c src/cache/writeback/dirty.h \
	src/cache/writeback/landing.c src/cache/writeback/landing.h \
	src/cache/writeback/layers.c src/cache/writeback/layers.h \
	src/cache/writeback/outcome.c src/cache/writeback/outcome.h \
	src/cache/writeback/pending.c src/cache/writeback/pending.h \
	src/cache/writeback/picker.c src/cache/writeback/picker.h \
	src/cache/writeback/queue.c src/cache/writeback/queue.h \
	src/cache/writeback/refusals.c src/cache/writeback/refusals.h \
	src/cache/writeback/sender.c src/cache/writeback/sender.h \
	src/cache/writeback/set-aside.c src/cache/writeback/set-aside.h \
	src/cache/writeback/transport.c src/cache/writeback/transport.h \
	src/cache/writeback/writeback.c src/cache/writeback/writeback.h

check_PROGRAMS += tests/unit/test-sender
tests_unit_test_sender_SOURCES = tests/unit/test-sender.c

check_PROGRAMS += tests/unit/test-prefetch
tests_unit_test_prefetch_SOURCES = \
	tests/unit/recorded-tree.c tests/unit/recorded-tree.h tests/unit/test-prefetch.c
tests_unit_test_prefetch_CPPFLAGS = $(AM_CPPFLAGS) -DTRACES='"$(abs_srcdir)/tests/unit/traces"'

noinst_PROGRAMS = tests/unit/list-settings
tests_unit_list_settings_SOURCES = tests/unit/list-settings.c
