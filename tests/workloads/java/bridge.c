/* The native half of Shapes.intoC: it works for a while, and then calls back into Java. */
#include <jni.h>

__attribute__((noipa)) static void grind(void) {
    for (volatile long turn = 0; turn < 400000; turn++) {}
}

JNIEXPORT void JNICALL Java_shop_Shapes_intoC(JNIEnv *env, jclass shapes) {
    (*env)->CallStaticVoidMethod(env, shapes, (*env)->GetStaticMethodID(env, shapes, "fromC", "()V"));
    grind();
    (*env)->ExceptionCheck(env);
}
