libdifferently_a_SOURCES += \
	src/provider/adapters/kubernetes/archive.c src/provider/adapters/kubernetes/archive.h \
	src/provider/adapters/kubernetes/check.c src/provider/adapters/kubernetes/check.h \
	src/provider/adapters/kubernetes/kubectl.c src/provider/adapters/kubernetes/kubectl.h \
	src/provider/adapters/kubernetes/kubernetes.c src/provider/adapters/kubernetes/kubernetes.h \
	src/provider/adapters/kubernetes/manifest.c src/provider/adapters/kubernetes/manifest.h \
	src/provider/adapters/kubernetes/network.c src/provider/adapters/kubernetes/network.h \
	src/provider/adapters/kubernetes/pod.c src/provider/adapters/kubernetes/pod.h \
	src/provider/adapters/kubernetes/pods.c src/provider/adapters/kubernetes/pods.h \
	src/provider/adapters/kubernetes/snapshots.c src/provider/adapters/kubernetes/snapshots.h \
	src/provider/adapters/kubernetes/start.c src/provider/adapters/kubernetes/start.h \
	src/provider/adapters/kubernetes/stream.c src/provider/adapters/kubernetes/stream.h

embedded_scripts += \
	src/provider/adapters/kubernetes/enter.sh \
	src/provider/adapters/kubernetes/init.sh \
	src/provider/adapters/kubernetes/keep-workdir.sh \
	src/provider/adapters/kubernetes/pack.sh \
	src/provider/adapters/kubernetes/reach.sh \
	src/provider/adapters/kubernetes/unpack.sh
