libdifferently_a_SOURCES += \
	src/shell/write/aftermath.c src/shell/write/aftermath.h \
	src/shell/write/archive.c src/shell/write/archive.h \
	src/shell/write/batch.c src/shell/write/batch.h \
	src/shell/write/blocks.c src/shell/write/blocks.h \
	src/shell/write/change.c src/shell/write/change.h \
	src/shell/write/copy.c src/shell/write/copy.h \
	src/shell/write/delta.c src/shell/write/delta.h \
	src/shell/write/early-upload.c src/shell/write/early-upload.h \
	src/shell/write/plan.c src/shell/write/plan.h \
	src/shell/write/planner.c src/shell/write/planner.h \
	src/shell/write/series.c src/shell/write/series.h \
	src/shell/write/staging.c src/shell/write/staging.h \
	src/shell/write/stamps.c src/shell/write/stamps.h \
	src/shell/write/step.c src/shell/write/step.h \
	src/shell/write/tar.c src/shell/write/tar.h \
	src/shell/write/upload.c src/shell/write/upload.h

embedded_scripts += \
	src/shell/write/aftermath.sh \
	src/shell/write/appends.sh \
	src/shell/write/batch.sh \
	src/shell/write/block-sums.sh \
	src/shell/write/copy.sh \
	src/shell/write/join-checked.sh \
	src/shell/write/join-exact.sh \
	src/shell/write/rebuild.sh \
	src/shell/write/staging.sh

script_parts += \
	src/shell/write/checks.sh \
	src/shell/write/steps.sh \
	src/shell/write/upload.sh
