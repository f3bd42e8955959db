libdifferently_a_SOURCES += \
	src/provider/adapters/docker/containers.c src/provider/adapters/docker/containers.h \
	src/provider/adapters/docker/context.c src/provider/adapters/docker/context.h \
	src/provider/adapters/docker/create.c src/provider/adapters/docker/create.h \
	src/provider/adapters/docker/docker.c \
	src/provider/adapters/docker/engine.c src/provider/adapters/docker/engine.h \
	src/provider/adapters/docker/images.c src/provider/adapters/docker/images.h \
	src/provider/adapters/docker/lifetime.c src/provider/adapters/docker/lifetime.h \
	src/provider/adapters/docker/pull.c src/provider/adapters/docker/pull.h \
	src/provider/adapters/docker/shell.c src/provider/adapters/docker/shell.h \
	src/provider/adapters/docker/snapshots.c src/provider/adapters/docker/snapshots.h

embedded_scripts += \
	src/provider/adapters/docker/init.sh
