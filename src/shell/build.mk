libdifferently_a_SOURCES += \
	src/shell/call.h \
	src/shell/codec.c src/shell/codec.h \
	src/shell/compression.c src/shell/compression.h \
	src/shell/probe.c src/shell/probe.h \
	src/shell/record.c src/shell/record.h \
	src/shell/remote.c src/shell/remote.h

embedded_scripts += \
	src/shell/probe.sh

script_parts += \
	src/shell/context.sh \
	src/shell/probe.sh \
	src/shell/record.sh \
	src/shell/tools.sh

check_PROGRAMS += tests/unit/test-compression
tests_unit_test_compression_SOURCES = tests/unit/test-compression.c
