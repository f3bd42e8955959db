differently_SOURCES += \
	src/cli/transfer/duplex.c src/cli/transfer/duplex.h \
	src/cli/transfer/entry.h \
	src/cli/transfer/job-link.c \
	src/cli/transfer/link.h \
	src/cli/transfer/packer.c src/cli/transfer/packer.h \
	src/cli/transfer/reader.c src/cli/transfer/reader.h \
	src/cli/transfer/stream-link.c \
	src/cli/transfer/transfer.c src/cli/transfer/transfer.h \
	src/cli/transfer/unpacker.c src/cli/transfer/unpacker.h

embedded_scripts += src/cli/transfer/carry.sh
script_parts += src/cli/transfer/carry.sh src/cli/transfer/duplex.sh
