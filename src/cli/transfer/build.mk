differently_SOURCES += \
	src/cli/transfer/call-link.c \
	src/cli/transfer/copy.c src/cli/transfer/copy.h \
	src/cli/transfer/destination.c src/cli/transfer/destination.h \
	src/cli/transfer/duplex.c src/cli/transfer/duplex.h \
	src/cli/transfer/entry.h \
	src/cli/transfer/git-check.c src/cli/transfer/git-check.h \
	src/cli/transfer/git-service.c src/cli/transfer/git-service.h \
	src/cli/transfer/job-link.c \
	src/cli/transfer/link.h \
	src/cli/transfer/packer.c src/cli/transfer/packer.h \
	src/cli/transfer/progress.c src/cli/transfer/progress.h \
	src/cli/transfer/reader.c src/cli/transfer/reader.h \
	src/cli/transfer/stream-link.c \
	src/cli/transfer/transfer.c src/cli/transfer/transfer.h \
	src/cli/transfer/unpacker.c src/cli/transfer/unpacker.h

embedded_scripts += \
	src/cli/transfer/carry.sh \
	src/cli/transfer/cp.sh \
	src/cli/transfer/git-service.sh \
	src/cli/transfer/kind.sh
script_parts += src/cli/transfer/carry.sh src/cli/transfer/duplex.sh
