/* A Node add-on that is one function: it calls its argument, and then works for a while.
 * Node-API is a stable ABI, so these declarations stand in for its headers.
 */
#include <stddef.h>

typedef void *handle;
int napi_create_function(handle, const char *, size_t, handle (*)(handle, handle), void *, handle *);
int napi_get_cb_info(handle, handle, size_t *, handle *, handle *, void **);
int napi_call_function(handle, handle, handle, size_t, const handle *, handle *);

__attribute__((noipa)) static void grind(void) {
    for (volatile long turn = 0; turn < 100000; turn++) {}
}

static handle bridge(handle env, handle info) {
    size_t count = 1;
    handle callback, self, result;
    napi_get_cb_info(env, info, &count, &callback, &self, NULL);
    napi_call_function(env, self, callback, 0, NULL, &result);
    grind();
    return result;
}

handle napi_register_module_v1(handle env, handle exports) {
    napi_create_function(env, "bridge", 6, bridge, NULL, &exports);
    return exports;
}
