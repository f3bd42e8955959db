bin_PROGRAMS += differentlyfs
differentlyfs_CPPFLAGS = $(AM_CPPFLAGS) $(FUSE_CFLAGS)
differentlyfs_LDADD = $(LDADD) $(FUSE_LIBS)
differentlyfs_SOURCES = \
	src/differentlyfs.c \
	src/fs/callers.c src/fs/callers.h \
	src/fs/ctl/channel.c src/fs/ctl/channel.h \
	src/fs/ctl/ctl.c src/fs/ctl/ctl.h \
	src/fs/ctl/listener.c src/fs/ctl/listener.h \
	src/fs/ctl/outbox.c src/fs/ctl/outbox.h \
	src/fs/daemon/lock.c src/fs/daemon/lock.h \
	src/fs/daemon/options.c src/fs/daemon/options.h \
	src/fs/daemon/process.c src/fs/daemon/process.h \
	src/fs/daemon/run.c src/fs/daemon/run.h \
	src/fs/entry.c src/fs/entry.h \
	src/fs/events/fdinfo.c src/fs/events/fdinfo.h \
	src/fs/events/event-replay.c src/fs/events/event-replay.h \
	src/fs/events/watchers.c src/fs/events/watchers.h \
	src/fs/files.c \
	src/fs/fs.c src/fs/fs.h \
	src/fs/handle.c src/fs/handle.h \
	src/fs/holders.c src/fs/holders.h \
	src/fs/inodes.c src/fs/inodes.h \
	src/fs/jobs.c src/fs/jobs.h \
	src/fs/layout.c src/fs/layout.h \
	src/fs/listing.c src/fs/listing.h \
	src/fs/notices.c src/fs/notices.h \
	src/fs/objects.c src/fs/objects.h \
	src/fs/ops.c src/fs/ops.h \
	src/fs/parallel.c src/fs/parallel.h \
	src/fs/proc.c src/fs/proc.h \
	src/fs/removal.c src/fs/removal.h \
	src/fs/request.c src/fs/request.h \
	src/fs/signals.c src/fs/signals.h \
	src/fs/statx.c src/fs/statx.h \
	src/fs/texts.c src/fs/texts.h \
	src/fs/tree.c \
	src/fs/views.c src/fs/views.h \
	src/fs/workers.c src/fs/workers.h
