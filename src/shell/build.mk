libdifferently_a_SOURCES += \
	src/shell/aftermath.c src/shell/aftermath.h \
	src/shell/archive.c src/shell/archive.h \
	src/shell/batch.c src/shell/batch.h \
	src/shell/blocks.c src/shell/blocks.h \
	src/shell/call.h \
	src/shell/change.c src/shell/change.h \
	src/shell/codec.c src/shell/codec.h \
	src/shell/copy.c src/shell/copy.h \
	src/shell/delta.c src/shell/delta.h \
	src/shell/holes.c src/shell/holes.h \
	src/shell/listing.c src/shell/listing.h \
	src/shell/plan.c src/shell/plan.h \
	src/shell/planner.c src/shell/planner.h \
	src/shell/probe.c src/shell/probe.h \
	src/shell/read.c src/shell/read.h \
	src/shell/record.c src/shell/record.h \
	src/shell/remote.c src/shell/remote.h \
	src/shell/series.c src/shell/series.h \
	src/shell/stamps.c src/shell/stamps.h \
	src/shell/step.c src/shell/step.h \
	src/shell/tar.c src/shell/tar.h \
	src/shell/upload.c src/shell/upload.h

embedded_scripts += \
	src/shell/aftermath.sh \
	src/shell/appends.sh \
	src/shell/batch.sh \
	src/shell/block-sums.sh \
	src/shell/checks.sh \
	src/shell/copy.sh \
	src/shell/holes.sh \
	src/shell/join-checked.sh \
	src/shell/join-exact.sh \
	src/shell/listing.sh \
	src/shell/probe.sh \
	src/shell/read.sh \
	src/shell/rebuild.sh \
	src/shell/record.sh \
	src/shell/steps.sh \
	src/shell/upload.sh
