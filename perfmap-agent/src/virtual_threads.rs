//! Lists virtual threads, which JVMTI leaves out, from the JDK's own tree of thread containers.

use anyhow::Result;
use jni::objects::{JObject, JObjectArray};
use jni::strings::JNIStr;
use jni::{Env, jni_sig, jni_str};

/// Threads and containers together. Those that run long mostly run the same code, so some stand for all.
const MOST: usize = 10_000;

/// For JDK 21 and later.
pub fn list<'local>(env: &mut Env<'local>) -> Result<Vec<JObject<'local>>> {
    let root = env.call_static_method(
        jni_str!("jdk/internal/vm/ThreadContainers"),
        jni_str!("root"),
        jni_sig!("()Ljdk/internal/vm/ThreadContainer;"),
        &[],
    )?;
    let (mut containers, mut threads, mut left) = (vec![root.l()?], Vec::new(), MOST);
    while let Some(container) = containers.pop() {
        containers.extend(elements(env, &container, jni_str!("children"), left / 2, &mut left)?);
        // The root would take all that is left, and executors' containers would get nothing.
        let share = left / (containers.len() + 1).min(2);
        for thread in elements(env, &container, jni_str!("threads"), share, &mut left)? {
            if env.call_method(&thread, jni_str!("isVirtual"), jni_sig!("()Z"), &[])?.z()? {
                threads.push(thread);
            }
        }
    }
    Ok(threads)
}

/// The first elements of the stream that a container's method returns. They are taken off `left`.
fn elements<'local>(
    env: &mut Env<'local>,
    container: &JObject,
    method: &JNIStr,
    most: usize,
    left: &mut usize,
) -> Result<Vec<JObject<'local>>> {
    let array = env.with_local_frame_returning_local::<_, JObject, anyhow::Error>(4, |env| {
        let stream = env.call_method(container, method, jni_sig!("()Ljava/util/stream/Stream;"), &[])?.l()?;
        let limit = jni_sig!("(J)Ljava/util/stream/Stream;");
        let stream = env.call_method(&stream, jni_str!("limit"), limit, &[(most as i64).into()])?.l()?;
        Ok(env.call_method(&stream, jni_str!("toArray"), jni_sig!("()[Ljava/lang/Object;"), &[])?.l()?)
    })?;
    let array = env.cast_local::<JObjectArray>(array)?;
    let len = array.len(env)?;
    *left -= len;
    (0..len).map(|index| Ok(array.get_element(env, index)?)).collect()
}
