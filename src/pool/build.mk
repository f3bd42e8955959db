libdifferently_a_SOURCES += \
	src/pool/create.c \
	src/pool/stop.c src/pool/stop.h \
	src/pool/describe.c \
	src/pool/exec.c \
	src/pool/expiry.c \
	src/pool/fetcher.c src/pool/fetcher.h \
	src/pool/leftovers.c \
	src/pool/lifecycle.c \
	src/pool/list.c \
	src/pool/pool.c src/pool/pool.h \
	src/pool/pools.c src/pool/pools.h \
	src/pool/private.h \
	src/pool/sandbox.c src/pool/sandbox.h \
	src/pool/snapshots.c \
	src/pool/ttls.c src/pool/ttls.h
