libdifferently_a_SOURCES += \
	src/provider/adapters/ssh/environment.c src/provider/adapters/ssh/environment.h \
	src/provider/adapters/ssh/errors.c src/provider/adapters/ssh/errors.h \
	src/provider/adapters/ssh/connections.c src/provider/adapters/ssh/connections.h \
	src/provider/adapters/ssh/foreign.c src/provider/adapters/ssh/foreign.h \
	src/provider/adapters/ssh/host.c src/provider/adapters/ssh/host.h \
	src/provider/adapters/ssh/ssh.c \
	src/provider/adapters/ssh/store.c src/provider/adapters/ssh/store.h

embedded_scripts += \
	src/provider/adapters/ssh/common.sh \
	src/provider/adapters/ssh/enter.sh \
	src/provider/adapters/ssh/foreign.sh \
	src/provider/adapters/ssh/store.sh
