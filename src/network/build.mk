libdifferently_a_SOURCES += \
	src/network/channel.c \
	src/network/frame.c src/network/frame.h \
	src/network/keeper.c src/network/keeper.h \
	src/network/link.c src/network/link.h \
	src/network/ports.c src/network/ports.h \
	src/network/session.c src/network/session.h \
	src/network/tunnel.c src/network/tunnel.h src/network/tunnel-private.h

check_PROGRAMS += tests/unit/test-tunnel
tests_unit_test_tunnel_SOURCES = tests/unit/test-tunnel.c
