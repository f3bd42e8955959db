libdifferently_a_SOURCES += \
	src/provider/ssh/complaint.c src/provider/ssh/complaint.h \
	src/provider/ssh/connections.c src/provider/ssh/connections.h \
	src/provider/ssh/foreign.c src/provider/ssh/foreign.h \
	src/provider/ssh/host.c src/provider/ssh/host.h \
	src/provider/ssh/ssh.c \
	src/provider/ssh/store.c src/provider/ssh/store.h

embedded_scripts += \
	src/provider/ssh/common.sh \
	src/provider/ssh/enter.sh \
	src/provider/ssh/foreign.sh \
	src/provider/ssh/store.sh
