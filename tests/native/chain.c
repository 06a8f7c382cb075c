/* The JNI link of Chain.java. */
#include <jni.h>

JNIEXPORT jlong JNICALL Java_Chain_viaJni(JNIEnv *env, jclass chain, jint depth) {
    static jmethodID next;
    if (!next) {
        next = (*env)->GetStaticMethodID(env, chain, "next", "(I)J");
    }
    return (*env)->CallStaticLongMethod(env, chain, next, depth) + 1;
}
