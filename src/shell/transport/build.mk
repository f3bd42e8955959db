libdifferently_a_SOURCES += \
	src/shell/transport/frame.c src/shell/transport/frame.h \
	src/shell/transport/one-shot.c src/shell/transport/one-shot.h \
	src/shell/transport/shells.c src/shell/transport/shells.h \
	src/shell/transport/stream.c src/shell/transport/stream.h \
	src/shell/transport/transport.c src/shell/transport/transport.h

embedded_scripts += \
	src/shell/transport/beside.sh \
	src/shell/transport/frame.sh \
	src/shell/transport/put.sh \
	src/shell/transport/reader.sh \
	src/shell/transport/serve.sh

script_parts += src/shell/transport/common.sh src/shell/transport/serve.sh
