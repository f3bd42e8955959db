libdifferently_a_SOURCES += \
	src/provider/docker/containers.c src/provider/docker/containers.h \
	src/provider/docker/create.c src/provider/docker/create.h \
	src/provider/docker/docker.c \
	src/provider/docker/engine.c src/provider/docker/engine.h \
	src/provider/docker/images.c src/provider/docker/images.h \
	src/provider/docker/lifetime.c src/provider/docker/lifetime.h \
	src/provider/docker/shell.c src/provider/docker/shell.h \
	src/provider/docker/snapshots.c src/provider/docker/snapshots.h

embedded_scripts += src/provider/docker/keeper.sh
