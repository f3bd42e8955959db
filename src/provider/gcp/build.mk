libdifferently_a_SOURCES += \
	src/provider/gcp/api.c src/provider/gcp/api.h \
	src/provider/gcp/credentials.c src/provider/gcp/credentials.h \
	src/provider/gcp/exec.c src/provider/gcp/exec.h \
	src/provider/gcp/gcp.c src/provider/gcp/gcp.h \
	src/provider/gcp/grant.c src/provider/gcp/grant.h \
	src/provider/gcp/keys.c src/provider/gcp/keys.h \
	src/provider/gcp/resource.c src/provider/gcp/resource.h \
	src/provider/gcp/sandbox.c src/provider/gcp/sandbox.h \
	src/provider/gcp/setup.c src/provider/gcp/setup.h \
	src/provider/gcp/snapshot.c src/provider/gcp/snapshot.h \
	src/provider/gcp/token.c src/provider/gcp/token.h

check_PROGRAMS += tests/unit/test-gcp-exec
tests_unit_test_gcp_exec_SOURCES = tests/unit/test-gcp-exec.c $(canned_server)
