libdifferently_a_SOURCES += \
	src/provider/kubernetes/archive.c src/provider/kubernetes/archive.h \
	src/provider/kubernetes/check.c src/provider/kubernetes/check.h \
	src/provider/kubernetes/kubectl.c src/provider/kubernetes/kubectl.h \
	src/provider/kubernetes/kubernetes.c src/provider/kubernetes/kubernetes.h \
	src/provider/kubernetes/manifest.c src/provider/kubernetes/manifest.h \
	src/provider/kubernetes/pod.c src/provider/kubernetes/pod.h \
	src/provider/kubernetes/pods.c src/provider/kubernetes/pods.h \
	src/provider/kubernetes/snapshots.c src/provider/kubernetes/snapshots.h \
	src/provider/kubernetes/start.c src/provider/kubernetes/start.h \
	src/provider/kubernetes/stream.c src/provider/kubernetes/stream.h

embedded_scripts += \
	src/provider/kubernetes/enter.sh \
	src/provider/kubernetes/keeper.sh \
	src/provider/kubernetes/pack.sh \
	src/provider/kubernetes/unpack.sh
