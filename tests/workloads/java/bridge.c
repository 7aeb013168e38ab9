/* The native half of Shapes.intoC: it works for a while, and then calls back into Java. */
#include <jni.h>

static volatile unsigned long sink;

/* The same arithmetic as Shapes.spin, so that their shares are alike on any CPU. */
__attribute__((noipa)) static void grind(void) {
    unsigned long value = sink;
    for (long turn = 0; turn < 300000; turn++) value = value * value + turn;
    sink = value;
}

JNIEXPORT void JNICALL Java_shop_Shapes_intoC(JNIEnv *env, jclass shapes) {
    (*env)->CallStaticVoidMethod(env, shapes, (*env)->GetStaticMethodID(env, shapes, "fromC", "()V"));
    grind();
    (*env)->ExceptionCheck(env);
}
