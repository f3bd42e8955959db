libdifferently_a_SOURCES += \
	src/provider/adapters/gcp/api.c src/provider/adapters/gcp/api.h \
	src/provider/adapters/gcp/credentials.c src/provider/adapters/gcp/credentials.h \
	src/provider/adapters/gcp/exec.c src/provider/adapters/gcp/exec.h \
	src/provider/adapters/gcp/gcp.c src/provider/adapters/gcp/gcp.h \
	src/provider/adapters/gcp/grant.c src/provider/adapters/gcp/grant.h \
	src/provider/adapters/gcp/keys.c src/provider/adapters/gcp/keys.h \
	src/provider/adapters/gcp/resource.c src/provider/adapters/gcp/resource.h \
	src/provider/adapters/gcp/sandbox.c src/provider/adapters/gcp/sandbox.h \
	src/provider/adapters/gcp/setup.c src/provider/adapters/gcp/setup.h \
	src/provider/adapters/gcp/snapshot.c src/provider/adapters/gcp/snapshot.h \
	src/provider/adapters/gcp/token.c src/provider/adapters/gcp/token.h

check_PROGRAMS += tests/unit/test-gcp-exec
tests_unit_test_gcp_exec_SOURCES = tests/unit/test-gcp-exec.c $(canned_server)
