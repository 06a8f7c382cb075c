//! Confirms that the pool of a JDK newer than any tested takes tasks where the hooks expect it to.
//!
//! A take that they missed would make the steals too few, with no sign of it. So a pool that differs gets no hooks.

use anyhow::{Result, ensure};
use fjbpf_common::frameworks::NEWEST_TESTED_JDK;
use jni::objects::JByteArray;
use jni::{Env, jni_sig, jni_str};

use crate::classfile::{Class, Edits, Method, Pool, op};
use crate::sites::{POOL, QUEUE};

/// Each method that moves a queue's base or runs a task, with its [`steps`].
const KNOWN: [(&str, &[(&str, &str)]); 2] = [
    (
        POOL,
        &[
            ("cleanQueues", "updateBase"),
            ("externalHelpQuiesce", "doExec"),
            ("helpComplete", "updateBase doExec"),
            ("helpJoin", "base source doExec source"),
            ("helpQuiesce", "doExec base source doExec source"),
            ("runWorker", "base nsteals source topLevelExec"),
        ],
    ),
    (
        QUEUE,
        &[
            ("helpAsyncBlocker", "updateBase doExec"),
            ("helpComplete", "doExec"),
            ("nextLocalTask", "updateBase BASE"),
            ("poll", "updateBase"),
            ("topLevelExec", "doExec"),
            ("tryRemoveAndExec", "updateBase doExec"),
            ("updateBase", "BASE"),
        ],
    ),
];

pub fn confirm(env: &mut Env, java_version: u32) -> Result<()> {
    for (name, known) in KNOWN.into_iter().filter(|_| java_version > NEWEST_TESTED_JDK) {
        Class::parse(&class_file(env, name)?)?.edit(|method, pool| {
            let (method, steps) = (String::from_utf8_lossy(method.name), steps(method, pool)?);
            ensure!(
                steps.iter().all(|step| *step == "source") || known.contains(&(&method, &steps.join(" "))),
                "JDK {java_version} takes tasks in a way that this fjbpf does not know, in {method}, so steals could be \
                missed; upgrade fjbpf"
            );
            Ok(Edits::default())
        })?;
    }
    Ok(())
}

/// The names of the fields and methods by which it takes and runs tasks, in the order of its code.
fn steps(method: &Method, pool: &Pool) -> Result<Vec<&'static str>> {
    const CALLED: [&str; 4] = ["BASE", "doExec", "topLevelExec", "updateBase"];
    const STORED: [&str; 3] = ["base", "nsteals", "source"];
    let (mut steps, mut may_have_jumped) = (Vec::new(), false);
    for at in method.instructions {
        may_have_jumped |= !at.jumps()?.is_empty();
        let Some(member) = at.member().or(at.static_field()).map(|index| pool.member(index)).transpose()?
        else {
            continue;
        };
        let names = if at.opcode() == op::PUTFIELD && member.class == QUEUE.as_bytes() {
            &STORED[..]
        } else {
            &CALLED
        };
        let Some(name) = names.iter().find(|name| name.as_bytes() == member.name) else { continue };
        // The hooks see a worker's take as a change of `nsteals`, so that must come with each. Other stores of it do not matter.
        if *name != "nsteals" || !may_have_jumped && steps.last() == Some(&"base") {
            steps.push(*name);
        }
        may_have_jumped = false;
    }
    Ok(steps)
}

/// As the JDK has it. The JVM shows an agent a class that is already loaded only in order to replace it.
fn class_file(env: &mut Env, name: &str) -> Result<Vec<u8>> {
    env.with_local_frame(8, |env| {
        let (in_base, path) =
            (env.find_class(jni_str!("java/lang/Object"))?, env.new_string(format!("/{name}.class"))?);
        let opening = jni_sig!("(Ljava/lang/String;)Ljava/io/InputStream;");
        let stream =
            env.call_method(in_base, jni_str!("getResourceAsStream"), opening, &[(&path).into()])?.l()?;
        let bytes = env.call_method(&stream, jni_str!("readAllBytes"), jni_sig!("()[B"), &[])?.l()?;
        env.call_method(&stream, jni_str!("close"), jni_sig!("()V"), &[])?;
        Ok(env.convert_byte_array(env.cast_local::<JByteArray>(bytes)?)?)
    })
}
